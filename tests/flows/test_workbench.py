"""docs/workbench.md, followed word for word, and the commands that it describes."""

import json
import shutil
import struct
import subprocess
import time

import nbformat
import pandas as pd
import pexpect
import pytest
from nbclient import NotebookClient
from scipy.stats import t
from tensorboardX.proto.event_pb2 import Event

import sdc
from faults import PARAMS, assert_nothing_left, well_under_way
from sdc.flows.new_workspace import create_workspace
from sdc.tasks.core.fingerprint import PACKAGE
from support import TINY_PARAMS, assert_dvc_is_content, code_blocks, command, contents, edit, typed


def scalars(folder):
    """An event file is records of a length, its checksum, an event, and its checksum."""
    [content], found = (x.read_bytes() for x in folder.iterdir()), {}
    while content:
        [length] = struct.unpack("<Q", content[:8])
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        found |= {(x.tag, event.step): x.simple_value for x in event.summary.value}
    return found


def add_twin(root):
    """Of `tiny`, with one of its seeds and a new one."""
    block = TINY_PARAMS.partition("  tiny:")[2].partition("compute")[0].replace("[0, 1]", "[1, 2]")
    edit(root / "params.yaml", "compute: {}", f"  twin:{block}")


def states(root):
    lines = command(root, "sdc", "status").splitlines()[2:]
    return {x.split()[0]: " ".join(x.split()[1:]) for x in lines}


def test_from_an_idea_to_a_table(workspace):
    root, plugin = workspace.root, workspace.root / "plugins/tempered.py"
    plugin.write_text(code_blocks("workbench.md", "python")[0])
    debug, sweep, look, clear = map(typed, code_blocks("workbench.md", "console"))
    with pexpect.spawn("sh", ["-c", debug], cwd=root, timeout=200, encoding="utf-8") as user:
        user.expect_exact("(Pdb)")
        assert "scores / temperature" in user.before
        user.sendline("p scores.shape")
        user.expect_exact("torch.Size([13, 2])")
        user.sendline("q")
        assert "Traceback" not in user.read()
    refusal = command(root, "sh", "-c", sweep, status=2)
    assert "tempered.py, line 9: Tempered: RuntimeError: breakpoint() stops only under" in refusal

    edit(plugin, "breakpoint()", "print('a word from the plug-in') if scores.requires_grad else 0")
    assert "a word" not in (output := command(root, "sh", "-c", sweep))
    assert "a word" in workspace.log.read_text()
    assert "runs: 12 to train" in output
    test = sdc.results("line", workspace=root).to_frame().query("split == 'test'")
    mass = test.pivot(index="seed", columns="variant", values="mass")
    cold, plain, hot = (mass[f"Tempered-0(temperature={x})"] for x in (0.25, 1, 4))
    assert plain.tolist() == pytest.approx(mass["SM-0"].tolist(), abs=1e-4)
    assert ((cold - 0.5).abs() > (hot - 0.5).abs()).all()
    assert (root / "report/line/mass-ft-and-accuracy-against-temperature.svg").exists()

    [table] = workspace.curves.glob("line/SM-0_seed0_*.csv")
    curve, events = pd.read_csv(table, index_col="epoch"), scalars(table.with_suffix(""))
    assert [events["validation/mass", x] for x in range(1, 11)] == pytest.approx(
        curve.validation_mass.tolist()
    )
    last = sdc.results("line", workspace=root).to_frame().set_index(["variant", "seed", "split"])
    assert curve.validation_mass[10] == pytest.approx(last.mass["SM-0", 0, "validation"], abs=1e-6)

    output = command(root, "sh", "-c", look)
    assert "validation_mass" in (root / "dvc_plots/index.html").read_text()
    [row] = (x for x in output.splitlines() if "=4) less SM-0 " in x and " mass " in x)
    assert f" {100 * (hot - mass['SM-0']).mean():.1f} " in row
    assert "Ours(temperature=0.25) & $3$ & $" in output
    assert sdc.results("line", workspace=root).to_latex().count("Ours(") == 3

    assert "Add --yes" in command(root, "sh", "-c", f"{{ {clear} }} < /dev/null", status=2)
    assert states(root)["line"] == "done"
    with pexpect.spawn("sh", ["-c", clear], cwd=root, timeout=200, encoding="utf-8") as user:
        for _ in range(2):
            user.expect(r"(?s)in all +[\d.]+ [kM]B.*\[y/N\]")
            user.sendline("y")
        user.expect_exact("Cleaned")
    assert [*states(root)] == ["gaussians", "digits"]
    assert "@line" not in workspace.lock.read_text().replace("download@line", "")
    for pattern in ("shards/*", "runs/*", "results/*", "report", ".sdc/store/runs/*"):
        assert not any(root.glob(pattern))


@pytest.fixture(scope="module")
def committed(tmp_path_factory):
    root = create_workspace(tmp_path_factory.mktemp("committed")).root
    (root / "params.yaml").write_text(TINY_PARAMS)
    command(root, "sdc", "run")
    for words in (["config", "user.name", "A"], ["config", "user.email", "a@example.test"]):
        command(root, "git", *words)
    command(root, "git", "add", ".")
    command(root, "git", "commit", "--message", "First")
    return root


@pytest.fixture
def root(committed, tmp_path):
    return shutil.copytree(committed, tmp_path / "copy")


def test_debug_gives_the_ordinary_runs_bytes_in_one_process(committed, workspace, start):
    workspace.params.write_text(TINY_PARAMS)
    driver, seen = start(workspace.root, "sdc", "run", "--debug"), set()
    while driver.process.poll() is None:
        seen |= {x for y in ("forkserver", "raylet", "sdc stage") for x in driver.descendants(y)}
        time.sleep(0.2)
    assert "WARNING" not in driver.finish()
    assert not seen
    assert contents(workspace.root, "runs", "results") == contents(committed, "runs", "results")
    assert_dvc_is_content(workspace.root)


def test_debug_ends_at_an_error_with_its_traceback_and_status_tells_of_it(root):
    (root / "plugins/late.py").write_text(
        "import sdc\n@sdc.register_mechanism('Late')\ndef late(z, valid):\n"
        "    print('batch of', len(z))\n    assert len(z) != 50, 'too many'\n"
        "    return z.softmax(-1)"
    )
    change = "--set=experiments.tiny.train={plugins: plugins/late.py, variants: Late-0}"
    done = subprocess.run(["sdc", "run", "--debug", change], cwd=root, capture_output=True)
    assert b"batch of 50" in done.stdout
    assert b'File "plugins/late.py", line 5, in late' in done.stderr
    assert states(root) == {"tiny": "failed the last try of train@tiny: AssertionError: too many"}
    command(root, "git", "checkout", "params.yaml")
    assert states(root) == {"tiny": "done"}


def test_a_revision_is_compared_seed_by_seed(root):
    def test_accuracy():
        runs = pd.read_parquet(root / "results/tiny/runs.parquet")
        return runs.query("split == 'test' and variant == 'SM-0'").accuracy.to_numpy()

    before = test_accuracy()
    edit(root / "params.yaml", "epochs: 6", "epochs: 30")
    assert states(root) == {"tiny": "out of date train.epochs was 6 and is now 30"}
    assert "tiny is out of date" in command(root, "sdc", "compare", "tiny@HEAD")
    command(root, "sdc", "run")
    output, gains = command(root, "sdc", "compare", "tiny@HEAD"), 100 * (test_accuracy() - before)
    [row] = (x.split() for x in output.splitlines() if x.split()[:2] == ["SM-0", "accuracy"])
    assert [float(x) for x in row[3:6]] == pytest.approx(
        [100 * before.mean(), 100 * before.mean() + gains.mean(), gains.mean()], abs=0.051
    )
    low = float(row[5]) - float(row[7]) if row[6] == "±" else float(row[6].strip("[,"))
    assert low <= gains.mean() - t.ppf(0.975, 1) * gains.std(ddof=1) / 2**0.5 + 0.1 or low == -100
    assert "paired by seed and by example" in " ".join(output.split())

    command(root, "sdc", "run", "--set", "experiments.tiny.data.test=150")
    assert "test sets may differ" in " ".join(command(root, "sdc", "compare", "tiny@HEAD").split())
    for side, cause in {
        "tiny@nowhere": "tiny@nowhere: DVC cannot read it",
        "other@HEAD": "has no results of other",
        "tiny:SM-9@HEAD": "unknown variant 'SM-9'",
        "../tiny@HEAD": "expected EXPERIMENT",
    }.items():
        assert cause in command(root, "sdc", "compare", side, "tiny", status=2)


def test_dvcs_own_tables_are_narrow(root):
    assert max(map(len, command(root, "dvc", "metrics", "show").splitlines())) < 300
    # With a second experiment, DVC puts each file's path before its metrics.
    add_twin(root)
    command(root, "git", "commit", "--all", "--message", "Add a twin")
    lines = code_blocks("workbench.md", "sh")[0].replace("digits", "tiny").splitlines()
    _, shown, changes = (command(root, "sh", "-c", line) for line in lines)
    assert max(map(len, (shown + changes).splitlines())) < 300
    headline = json.loads((root / "results/tiny/headline.json").read_text())
    chosen = sdc.results("tiny", workspace=root).summary["variants"][headline["variant"]]
    assert headline["mass"] == pytest.approx(chosen["test"]["mass"]["mean"], abs=1e-4)
    assert str(headline["mass"]) in shown
    assert str(headline["mass"]) in changes


def test_removing_and_cleaning_spare_the_rest_and_the_users_files(root):
    add_twin(root)
    assert states(root) == {"tiny": "done", "twin": "due it has not been run"}
    command(root, "sdc", "run")
    kept = contents(root, "runs/tiny", "results/tiny")
    (root / "results/twin/notes.md").write_text("mine")
    assert "Did you mean 'twin'" in command(root, "sdc", "remove", "twine", "--yes", status=2)
    command(root, "sdc", "remove", "twin", "--yes")
    assert [x.read_text() for x in root.glob("kept/*/results/twin/notes.md")] == ["mine"]
    assert "twin" not in (root / "report/index.html").read_text()
    assert len([*root.glob(".sdc/store/runs/*")]) == 6
    command(root, "sdc", "clean", "--yes")
    assert len([*root.glob(".sdc/store/runs/*")]) == 4
    assert "nothing to clean" in command(root, "sdc", "clean")
    assert contents(root, "runs", "results") == kept
    assert "# a comment to keep" in (root / "params.yaml").read_text()
    assert_dvc_is_content(root)


def test_a_killed_run_leaves_no_worker_and_its_checkpoints_outlast_a_clean(workspace, start):
    (root := workspace.root).joinpath("params.yaml").write_text(PARAMS.replace("500", "5000"))
    edit(workspace.params, "lr: 0.003", "lr: 0.003, compile: false")
    driver = start(root, "sdc", "run")
    driver.wait_for(lambda: well_under_way(root) and any(workspace.curves.glob("long/*.csv")))
    assert states(root) == {"long": "running train@long"}
    driver.process.kill()
    assert_nothing_left(root)
    assert states(root) == {"long": "due it got as far as shard"}
    command(root, "sdc", "clean", "--yes")
    assert well_under_way(root)


def test_code_that_is_edited_during_a_run_is_what_later_stages_run(workspace):
    own = shutil.copytree(PACKAGE / "examples/largest", workspace.root / "studies/largest")
    edit(own / "settings.py", "class Train", "SCALE = 1\n\n\nclass Train")
    edit(own / "figures.py", "A brighter", '" + f"{SCALE} times. " + "A brighter')
    edit(own / "figures.py", "FIGURES =", "from .settings import SCALE\nFIGURES =")
    with (own / "scoring.py").open("a") as file:
        file.write(
            "import pathlib\nFILE = pathlib.Path(__file__).with_name('settings.py')\n"
            "FILE.write_text(FILE.read_text().replace('SCALE = 1', 'SCALE = 7'))\n"
        )
    command(workspace.root, "sdc", "run", "largest")
    assert "7 times." in workspace.report.read_text()


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(PACKAGE / "examples/tutorial.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600).execute(cwd=str(tmp_path))
    outputs = [x for cell in notebook.cells for x in cell.get("outputs", ())]
    assert {x.output_type for x in outputs} == {"execute_result"}
    shown = [x.data["text/html"] for x in outputs if "<img" in x.data.get("text/html", "")]
    assert ["SpMax-0" in x for x in shown] == [True, False]
    assert all("<td>yes, " in x for x in shown)
