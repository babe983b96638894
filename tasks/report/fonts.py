"""Matplotlib's own font lacks most scripts, so a figure borrows installed ones."""

from contextlib import suppress
from functools import cache

from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, findSystemFonts, fontManager, get_font
from matplotlib.text import Text

OWN = "DejaVu Sans"


def lend_fonts(figure: Figure) -> None:
    for text in figure.findobj(Text):
        foreign = sorted({x for x in text.get_text() if not x.isascii()})
        if lent := [*dict.fromkeys(filter(None, map(_family_for, foreign)))]:
            text.set_fontfamily([OWN, *lent])


@cache
def _family_for(letter: str) -> str | None:
    """None if our own font has it, or none does."""
    if get_font(findfont(OWN)).get_char_index(ord(letter)):
        return None
    for path in sorted(findSystemFonts(), key=lambda x: ("Sans" not in x, "Regular" not in x, x)):
        with suppress(RuntimeError, NotImplementedError):  # damaged, or made of bitmaps
            if (font := get_font(path)).get_char_index(ord(letter)):
                fontManager.addfont(path)
                return font.family_name
    return None
