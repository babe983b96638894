"""Over all the runs: whether attention beats the baselines, and the caption to beat."""

from typing import Any

from ....score.baselines import leads_over_rivals
from ....score.captions import score_captions, spell
from ....score.constant_caption import best_constant_caption
from ....score.parts import Tables
from ....shard.reader import Shards
from ....train.feed import in_order


def conclude(tables: Tables, shards: Shards) -> dict[str, Any]:
    batches = in_order(shards, "test", shards.size("test"))
    references = [spell(row, shards.info) for rows in batches for row in rows["words"]]
    constant = best_constant_caption(references)
    scores = score_captions([constant] * len(references), references)
    return {
        "constant": {"caption": " ".join(constant), **scores},
        "leads": leads_over_rivals(tables.get("words")),
    }
