"""A count in a sentence, with the words that agree with it."""

import re

_CHOICE = re.compile(r"\[(?:([^][|]*)\|([^][|]*)|(e?s))\]")


def counted(count: float, phrase: str) -> str:
    """Put the count before the phrase: "map[s] [is|are] flat" gives "1 map is flat" for 1."""
    agreeing = _CHOICE.sub(lambda x: (x[1] if count == 1 else x[2] or x[3]) or "", phrase)
    return f"{count:,.12g} {agreeing}"
