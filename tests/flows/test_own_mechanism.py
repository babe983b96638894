"""The manual's page on plug-ins, followed word for word."""

import pandas as pd
import pytest

from support import code_blocks, command

pytestmark = pytest.mark.cluster  # it takes minutes; test_plugins.py runs the same code quickly


def test_from_an_empty_file_to_a_row_in_the_report(workspace):
    root, plugin = workspace.root, workspace.root / "plugins/sharp.py"
    plugin.write_text(code_blocks("your-mechanism.md", "python")[0])
    typed = code_blocks("your-mechanism.md", "console")[0].removeprefix("$ ")
    assert "\nSharp-0  " in command(root, "sh", "-c", typed)
    assert '<th scope="row">Sharp-0</th>' in workspace.report.read_text()
    table = pd.read_csv(root / "report/digits/test.csv", index_col="variant")
    assert table.FT["Sharp-0"] > 3 * table.chance["Sharp-0"]

    plugin.write_text(plugin.read_text().replace("4 *", "2 *"))
    assert "runs: 5 to train, 5 in the run store" in command(root, "dvc", "repro", "train@digits")
