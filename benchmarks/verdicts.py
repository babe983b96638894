"""How often a verdict is wrong, in seeded simulations.

    python benchmarks/verdicts.py [AUDIT]

AUDIT is the folder of an audit with `grad-rollout`. Its examples are drawn again, 80 at a time.
"""

import sys
from pathlib import Path

import pandas as pd
import torch
from common import publish
from needs import sized

from sdc.tasks.metrics.judge import judge

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from error_rates import SIMULATIONS

DRAWS, EXAMPLES = 400, 80


def power(audit: Path) -> dict[str, float]:
    scores = pd.read_parquet(audit / "scores.parquet").query("map == 'grad-rollout'")
    draws = (scores.sample(EXAMPLES, replace=True, random_state=x) for x in range(DRAWS))
    found = [judge(x.drop(columns="group").reset_index()).verdicts for x in draws]
    return {key: sum(x[key].word == "yes" for x in found) / DRAWS for key in ("points", "learned")}


if __name__ == "__main__":
    torch.set_num_threads(1)
    trials = sized(None, tiny=1)
    figures = {f"{x.rate}: {x.case}, {x.examples} examples": x.run(trials) for x in SIMULATIONS}
    publish(
        "verdicts", figures | {f"power in {Path(x).name}": power(Path(x)) for x in sys.argv[1:]}
    )
