"""Questions about a world, as GQA's records, with their programs and their dependency arcs.

query     what color is the cube's left neighbor's rear neighbor?
verify    is the cube's left neighbor red?
exist     does the cube have a red left neighbor?
compare   does the metal thing match the cube's left neighbor in color?
"""

from collections.abc import Mapping, Sequence
from random import Random
from typing import NamedTuple

from .records import Record, Step
from .worlds import ATTRIBUTES, World

KINDS = ("query", "verify", "exist", "compare")
HOPS = (1, 2, 3)

Values = Mapping[str, Sequence[str]]  # that each attribute can have


class Template(NamedTuple):
    kind: str
    hops: int
    attribute: str  # the one that is asked about


class Phrase(NamedTuple):
    """A word, between the phrases that depend on it."""

    before: Sequence["Phrase | str"]
    word: str
    after: Sequence["Phrase | str"] = ()
    thing: int | None = None  # that the word stands for


class Reference(NamedTuple):
    phrases: list[Phrase]  # for each thing that it passes; the last is the one meant
    program: list[Step]
    words: dict[str, str]  # that pick out the first
    direction: str  # of the last step


class Asked(NamedTuple):
    record: Record
    heads: tuple[int, ...]


def ask(
    template: Template, answer: str, world: World, values: Values, random: Random
) -> Asked | None:
    """One try at a question with this answer. Naming the asked attribute would hint at it."""
    kind, hops, attribute = template
    if not (found := _refer(world, hops, attribute, random)):
        return None
    phrase, program = found.phrases[-1], found.program
    value, last = _value(world, phrase, attribute), len(program) - 1
    if kind == "query":
        if value != answer:
            return None
        tree = Phrase([Phrase(["what"], attribute)], "is", [phrase, "?"])
        program.append(Step("query", attribute, [last]))
    elif kind == "compare":
        other = _refer(world, 1, attribute, random)
        if not other or other.phrases[0].thing in [x.thing for x in found.phrases]:
            return None
        if (_value(world, other.phrases[0], attribute) == value) != (answer == "yes"):
            return None
        tree = Phrase(
            ["does", *other.phrases], "match", [phrase, Phrase([], "in", [attribute]), "?"]
        )
        program += [_shifted(step, last + 1) for step in other.program]
        program.append(Step(f"same {attribute}", "", [last, len(program) - 1]))
    else:
        named = (
            value
            if answer == "yes"
            else random.choice([x for x in values[attribute] if x != value])
        )
        if kind == "verify":
            tree = Phrase([], "is", [phrase, Phrase(["a"] * (attribute == "shape"), named), "?"])
            program.append(Step(f"verify {attribute}", named, [last]))
        else:
            tree = _existence(found, attribute, named)
            program += [Step(f"filter {attribute}", named, [last]), Step("exist", "?", [last + 1])]
    return _as_record(world, kind, tree, program, answer)


def _refer(world: World, hops: int, unspoken: str, random: Random) -> Reference | None:
    """A thing that one attribute picks out, then a walk that meets no thing twice."""
    if not (fitting := [x for x in world.descriptions if x[1] != unspoken]):
        return None
    thing, spoken = random.choice(fitting)
    words, direction = {spoken: world.things[thing][spoken]}, ""
    phrases = [_described("the", words, thing)]
    program = [Step("select", f"{phrases[0].word} ({thing})")]
    if spoken != "shape":
        program.append(Step(f"filter {spoken}", words[spoken], [0]))
    for _ in range(hops - 1):
        passed = [x.thing for x in phrases]
        if not (steps := [(k, x) for k, x in world.nearest[thing].items() if x not in passed]):
            return None
        direction, thing = random.choice(steps)
        phrases.append(
            Phrase([phrases[-1]._replace(after=["'s"]), direction], "neighbor", (), thing)
        )
        program.append(Step("relate", f"_,{direction} neighbor of,s ({thing})", [len(program) - 1]))
    return Reference(phrases, program, words, direction)


def _existence(found: Reference, attribute: str, named: str) -> Phrase:
    *passed, meant = found.phrases
    if not passed:
        return Phrase(
            [], "is", ["there", _described("a", found.words | {attribute: named}, meant.thing), "?"]
        )
    neighbour = Phrase(["a", named, found.direction], "neighbor", (), meant.thing)
    return Phrase(["does", passed[-1]], "have", [neighbour, "?"])


def _described(article: str, words: dict[str, str], thing: int | None) -> Phrase:
    adjectives = [words[key] for key in ATTRIBUTES[:-1] if key in words]
    return Phrase([article, *adjectives], words.get("shape", "thing"), (), thing)


def _value(world: World, phrase: Phrase, attribute: str) -> str:
    assert phrase.thing is not None
    return world.things[phrase.thing][attribute]


def _shifted(step: Step, by: int) -> Step:
    return Step(step.operation, step.argument, [x + by for x in step.dependencies])


def _as_record(world: World, kind: str, tree: Phrase, program: list[Step], answer: str) -> Asked:
    words: list[str] = []
    heads: list[int] = []
    marks: dict[str, str] = {}

    def say(phrase: Phrase | str) -> int:
        """Returns the place of its own word, which is its own head until its parent is said."""
        phrase = Phrase((), phrase) if isinstance(phrase, str) else phrase
        children = [*map(say, phrase.before)]
        words.append(phrase.word)
        heads.append(place := len(heads))
        if phrase.thing is not None:
            marks[str(place)] = str(phrase.thing)
        for child in (*children, *map(say, phrase.after)):
            heads[child] = place
        return place

    say(tree)
    record = Record(
        world.name, " ".join(words), answer, program, {"question": marks}, {"structural": kind}
    )
    return Asked(record, tuple(heads))
