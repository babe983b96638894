"""What the user sees: stages, a progress bar with the time left, and tables."""

from __future__ import annotations

import textwrap
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self, TextIO

from rich import box
from rich.console import Console, JustifyMethod
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Column, Table

if TYPE_CHECKING:
    from ..tasks.params.presets import Preset

PLAIN_PROGRESS_SECONDS = 30  # between lines, where output is a file and no bar can move


class Terminal:
    def __init__(self, speaker: str = "", file: TextIO | None = None, bars: bool = True) -> None:
        """One of several speakers has its name before each note, and no bar."""
        self._speaker, self._bars = speaker and f"{speaker}: ", bars and not speaker
        # No markup: a user's text stays text.
        self.console = Console(file=file, markup=False, highlight=False, emoji=False)
        if not self.console.is_terminal:
            self.console.width = 160
        self._bar: Progress | None = None
        self._label: str | None = None
        self._first = (0.0, 0.0)  # when the bar first moved, and to where
        self._last_line = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end_progress()

    def say(self, text: str, style: str = "") -> None:
        self.console.print(text, style=style, soft_wrap=True)

    def say_wrapped(self, text: str, indent: str = "") -> None:
        width = min(self.console.width, 80) - len(indent)
        self.say(textwrap.indent(textwrap.fill(text, width, break_on_hyphens=False), indent))

    def announce(self, step: str) -> None:
        if not self._speaker:
            self.say(step, style="bold")

    def note(self, text: str) -> None:
        self.say(f"  {self._speaker}{text}")

    def fail(self, message: str, status: int) -> None:
        errors = Console(stderr=True, markup=False, highlight=False, emoji=False)
        errors.print(f"error: {message}", style="red", soft_wrap=True)

    def progress(self, label: str, done: float, total: float) -> None:
        now = time.monotonic()
        if label != self._label:
            self._start_progress(label, now)
        if not self._first[1]:
            self._first = (now, done)
        since, done_then = self._first
        left = ""
        if done > done_then and now - since >= 1:
            left = f"{duration((total - done) * (now - since) / (done - done_then))} left"
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done, total=total, left=left)
        elif left and now - self._last_line >= PLAIN_PROGRESS_SECONDS:
            self._last_line = now
            self.note(f"{label}: {done / total:.0%}, {left}")

    def end_progress(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = self._label = None

    def show_table(
        self, header: Sequence[str], rows: Sequence[Sequence[str]], justify: JustifyMethod = "right"
    ) -> None:
        first, *others = header
        columns = [Column(first, overflow="fold")]
        columns += [Column(title, justify=justify, overflow="fold") for title in others]
        self._print_table(columns, rows)

    def show_presets(self, presets: Mapping[str, Preset]) -> None:
        from ..tasks.datasets.sources import download_size
        from ..tasks.params.presets import load_audit_presets

        rows = []
        for name, preset in presets.items():
            study, variants = preset.experiment["study"], preset.experiment["train"]["variants"]
            download = megabytes(download_size(preset.source))
            rows.append(
                (name, study, download, preset.cost, f"{preset.about}\n{' '.join(variants)}")
            )
        columns = [Column(title, no_wrap=True) for title in ("preset", "study", "download")]
        self._print_table([*columns, Column("cost"), Column("about, and variants")], rows)
        self.say("`sdc run tour` runs every tour- preset, and `sdc run paper` every -paper one.")
        self.say(f"`sdc run atlas` audits pretrained models: {', '.join(load_audit_presets())}.")

    def _print_table(self, columns: Sequence[Column], rows: Sequence[Sequence[str]]) -> None:
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in rows:
            table.add_row(*row)
        self.console.print(table)

    def _start_progress(self, label: str, now: float) -> None:
        self.end_progress()
        self._label, self._first, self._last_line = label, (now, 0.0), now
        if self.console.is_terminal and self._bars:
            self._bar = Progress(
                TextColumn("  {task.description}", markup=False),
                BarColumn(),
                TaskProgressColumn(),
                TextColumn("{task.fields[left]}"),
                console=self.console,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
                refresh_per_second=2,
            )
            self._bar.add_task(label, left="")
            self._bar.start()


def printable(value: object) -> str:
    text = "–" if value is None else str(value)
    return text if text.isprintable() else repr(text)  # a terminal would obey an escape code


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB" if size else "none"
