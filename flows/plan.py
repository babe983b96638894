"""Which stages a set of experiments needs, in order."""

from collections.abc import Sequence
from typing import NamedTuple

from ..tasks.params.schema import Params, source_at


class Stage(NamedTuple):
    kind: str
    name: str = ""  # a source or an experiment

    def __str__(self) -> str:
        return f"{self.kind}@{self.name}" if self.name else self.kind


def plan_stages(params: Params, names: Sequence[str]) -> list[Stage]:
    """All data comes first, so that a bad file is found before anything trains."""
    wanted = {source_at(params.experiments[name].data.path) for name in names}
    return [
        *(Stage("download", source) for source in params.sources if source in wanted),
        *(Stage("shard", name) for name in names),
        *(Stage(kind, name) for name in names for kind in ("train", "score")),
        Stage("report"),
    ]
