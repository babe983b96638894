"""What the judge finds, and how summary.json holds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

from .intervals import Estimate

Word = Literal["yes", "no", "mixed", "unclear"]
Edit = Literal["values", "block", "removal"]

# What each verdict on a map must beat.
RIVALS = {
    "points": ("chance", "place"),
    "learned": ("chance", "place", "salience", "untrained", "foil"),
    "used": ("random",),
    "faithful": ("removal_random", "removal_salience"),
}


class Verdict(NamedTuple):
    word: Word | None  # none if it cannot be tested
    size: Estimate | None = None
    reason: str | None = None  # why it is untested or mixed, or why the data can hardly tell


@dataclass(frozen=True)
class Findings:
    """The verdicts on one map, variant or model.

    A lead is an estimate, with the `rival`'s own score, the `least` lead that counts, and whether
    the rival is `beaten`.
    """

    verdicts: Mapping[str, Verdict]
    leads: Mapping[str, Estimate] = field(default_factory=dict)  # by weight, or in cost
    leads_by_order: Mapping[str, Estimate] = field(default_factory=dict)
    edits: Mapping[str, Edit] = field(default_factory=dict)  # what was done to test a verdict

    @property
    def has_sizes(self) -> bool:
        return any(x.size for x in self.verdicts.values())

    def strongest_rival(self, question: str) -> str:
        faced = (x for x in RIVALS[question] if x in self.leads)
        return min(faced, key=lambda rival: self.leads[rival]["mean"])

    def as_json(self) -> dict[str, Any]:
        found = {
            "verdicts": {key: x.word for key, x in self.verdicts.items()},
            "sizes": {key: x.size for key, x in self.verdicts.items()},
            "reasons": {key: x.reason for key, x in self.verdicts.items() if x.reason},
        }
        if "points" not in self.verdicts:  # the model's own verdicts have no rivals
            return found
        leads = {"leads": {**self.leads}, "leads_by_order": {**self.leads_by_order}}
        return found | leads | {"edits": {**self.edits}}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Self:
        words, sizes, reasons = entry["verdicts"], entry["sizes"], entry["reasons"]
        return cls(
            verdicts={
                key: Verdict(x, sizes.get(key), reasons.get(key)) for key, x in words.items()
            },
            leads=entry.get("leads", {}),
            leads_by_order=entry.get("leads_by_order", {}),
            edits=entry.get("edits", {}),
        )
