"""Prompts whose evidence is known by construction: `ioi`, `induction`, `needle`, `names`."""

import random
import re
from collections.abc import Callable, Sequence
from functools import cache

from . import MarkedTexts, Span, Text
from .ioi_templates import IOI_TEMPLATES

COUNT = 128  # of ioi, induction and names
LENGTHS = (256, 512, 1024, 2048)  # of needle's prompts, in tokens
DEPTHS = ("0 to 20%", "20 to 40%", "40 to 60%", "60 to 80%", "80 to 100%")
AT_EACH = 4  # depth and length
FACTS = 4  # the one that is asked for, and those like it
AROUND = 80  # tokens, left for the question and a chat template

NAMES = """Adam Alice Amy Andrew Anna Ben Brian Daniel David Emily Emma Eric George Hannah Henry
Jack James Jane John Julia Kate Kevin Laura Lisa Mark Mary Michael Paul Peter Rachel Robert Ryan
Sarah Simon Thomas Tom""".split()  # noqa: SIM905
THINGS = """apple bag ball basket bell blanket book bottle bowl brush camera candle chair clock coat
coin cup drum flag flower fork glass hammer hat horn jacket key knife ladder lamp leaf letter map
mirror nail needle pen pencil piano pipe plate ring rope shell shirt shoe stamp stick stone sword
table ticket towel toy watch wheel""".split()  # noqa: SIM905
PLACES = """beach bridge church garden harbour hospital library market museum park school
station""".split()  # noqa: SIM905
MOODS = "busy calm cold crowded dark empty grey noisy quiet warm wet windy".split()  # noqa: SIM905
TIMES = (
    "all morning",
    "at noon",
    "by evening",
    "in spring",
    "on Sunday",
    "that night",
    "last week",
)
# Each of these is a person's name, and a place's too.
TWO_SIDED = """Austin Charlotte Chelsea Florence Georgia Jackson Jordan Lincoln Madison Orlando
Sydney Victoria Virginia Washington""".split()  # noqa: SIM905
CUES = {  # the words in brackets tell which it is, and {aside} keeps them at any distance
    "B-PER": (
        *("{name}{aside} [smiled]", "{name}{aside} [apologised]", "{name}{aside} was [coughing]"),
        *("{name}{aside} [wrote] back", "the one they [hired]{aside} was {name}"),
        *("the one she [married]{aside} was {name}", "our [nurse]{aside} was {name}"),
        "the next [speaker]{aside} was {name}",
    ),
    "B-LOC": (
        *("{name}{aside} was [flooded]", "{name}{aside} was [evacuated]"),
        *("{name}{aside} has new [suburbs]", "{name}{aside} got [snow]"),
        *("the one they [toured]{aside} was {name}", "the one we [flew to]{aside} was {name}"),
        *("our [destination]{aside} was {name}", "the next [port]{aside} was {name}"),
    ),
}
ASIDES = (
    *("", ", apparently,", ", as it happened,", ", the newspaper claimed,", ", of course,"),
    *(", if the rumour is true,", ", to everybody's astonishment,", ", believe it or not,"),
)


def ioi(count: int | None) -> MarkedTexts:
    """Indirect object identification, after Wang et al. (2022), in templates of our own."""
    texts = []
    for number in range(count or COUNT):
        draws = random.Random(number)
        receiver, subject = draws.sample(NAMES, 2)
        both = " and ".join(draws.sample([receiver, subject], 2))
        words = {"place": draws.choice(PLACES), "thing": draws.choice(THINGS)}
        template = number % len(IOI_TEMPLATES)
        text = IOI_TEMPLATES[template].format(both=both, subject=subject, **words)
        texts.append(
            Text(
                name=f"ioi-{number}",
                text=text,
                spans=_mentions(receiver, text),
                group=f"template {template}",
                answer=receiver,
                foil=subject,
                foil_spans=[_mentions(subject, text)],
            )
        )
    note = "Two people are named, and one of them again. The evidence is the other's name."
    return MarkedTexts(place="ioi", texts=texts, notes=[note])


def induction(count: int | None) -> MarkedTexts:
    texts = []
    for number in range(count or COUNT):
        draws = random.Random(number)
        words = draws.sample(THINGS + PLACES + MOODS, draws.randint(16, 32))
        start = draws.randint(1, len(words) - 4)
        end = draws.randint(start + 3, len(words) - 1)
        first = len(" ".join(words[:end])) + 1
        text, spans = " ".join(words + words[start:end]), [(first, first + len(words[end]))]
        texts.append(Text(name=f"induction-{number}", text=text, spans=spans, answer=words[end]))
    note = "A run of random words is repeated. The evidence is the word that followed it before."
    return MarkedTexts(place="induction", texts=texts, notes=[note])


def names(count: int | None) -> MarkedTexts:
    """A name that may be a person's or a place's, for a tagger with the tags of CoNLL-2003."""
    texts, cues = [], [(label, x) for label, own in CUES.items() for x in own]
    for number in range(count or COUNT):
        draws, (label, cue) = random.Random(number), cues[number * 9 % len(cues)]
        clause = cue.format(name=(name := draws.choice(TWO_SIDED)), aside=draws.choice(ASIDES))
        before, after = (_filler(draws)[:-1].lower().replace("sun", "Sun") for _ in range(2))
        forms = (
            f"{before}, and {clause}.",
            f"{clause}, and {after}.",
            f"{before}, {clause}, and {after}.",
        )
        marked = re.sub("^.", lambda x: x[0].upper(), draws.choice(forms))
        text = marked.replace("[", "").replace("]", "")
        texts.append(
            Text(
                name=f"names-{number}",
                text=text,
                spans=[(marked.index("["), marked.index("]") - 1)],
                group=cue,
                word=_mentions(name, text)[0],
                label=label,
            )
        )
    note = "A name may be a person's or a place's. The evidence is the words that tell which."
    return MarkedTexts(place="names", texts=texts, notes=[note])


def needle(count: int | None, lengths: Sequence[int], measure: Callable[[str], int]) -> MarkedTexts:
    """`measure` counts a sentence's tokens."""
    texts, measure = [], cache(measure)
    for number in range(count or AT_EACH * len(DEPTHS) * len(lengths)):
        draws, (turn, place) = random.Random(number), divmod(number, len(lengths))
        names, things = draws.sample(NAMES, FACTS), draws.sample(THINGS, FACTS)
        fact, *sentences = (f"{x} has lost the {y}." for x, y in zip(names, things, strict=True))
        room = lengths[place] - AROUND - sum(map(measure, (fact, *sentences)))
        while (room := room - measure(filler := _filler(draws))) >= 0:
            sentences.append(filler)
        like_facts = sentences[: FACTS - 1]
        draws.shuffle(sentences)
        depth = turn % len(DEPTHS)
        above = int((depth + draws.random()) / len(DEPTHS) * (len(sentences) + 1))
        start = sum(len(x) + 1 for x in sentences[:above])
        text = " ".join([*sentences[:above], fact, *sentences[above:]])
        texts.append(
            Text(
                name=f"needle-{number}",
                text=text,
                spans=[(start, start + len(fact))],
                question=f"What has {names[0]} lost?",
                lead=f"{names[0]} has lost the",
                answer=things[0],
                foil_spans=[_mentions(x, text) for x in like_facts],
                columns={"length": lengths[place], "depth": DEPTHS[depth]},
            )
        )
    note = (
        f"{FACTS} like facts lie among other sentences. The evidence is the one that is asked for."
    )
    return MarkedTexts(place="needle", texts=texts, notes=[note])


def _mentions(words: str, text: str) -> list[Span]:
    return [x.span() for x in re.finditer(rf"(?<!\w){re.escape(words)}(?!\w)", text)]


def _filler(draws: random.Random) -> str:
    return f"The {draws.choice(PLACES)} was {draws.choice(MOODS)} {draws.choice(TIMES)}."
