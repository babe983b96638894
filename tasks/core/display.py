"""How a stage tells the user what it is doing."""

from typing import Protocol


class Display(Protocol):
    def note(self, text: str) -> None:
        """Show one line that stays."""

    def progress(self, label: str, done: float, total: float) -> None:
        """Show, or move, the bar with this label."""


class Silent:
    def note(self, text: str) -> None: ...

    def progress(self, label: str, done: float, total: float) -> None: ...
