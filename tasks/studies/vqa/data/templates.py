"""Questions about a world, as GQA's records, with their programs and their dependency arcs."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import NamedTuple

from .records import Record, Step
from .worlds import ATTRIBUTES, World

KINDS = ("query", "verify", "exist", "compare")
HOPS = (1, 2, 3)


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
    phrase: Phrase
    program: list[Step]
    path: list[int]  # the things that it passes; the last is the one meant


class Asked(NamedTuple):
    record: Record
    heads: tuple[int, ...]


def ask(
    template: Template,
    answer: str,
    world: World,
    values: Mapping[str, Sequence[str]],
    random: Random,
) -> Asked | None:
    """One try at a question with this answer. Naming the asked attribute would hint at it."""
    kind, hops, attribute = template
    if not (found := _refer(world, hops, attribute, random)):
        return None
    phrase, program, path = found
    value, last = world.things[path[-1]][attribute], len(program) - 1
    if kind == "query":
        if value != answer:
            return None
        tree = Phrase([Phrase(["what"], attribute)], "is", [phrase, "?"])
        program.append(Step("query", attribute, [last]))
    elif kind == "compare":
        other = _refer(world, 1, attribute, random)
        if (
            not other
            or other.path[0] in path
            or (world.things[other.path[0]][attribute] == value) != (answer == "yes")
        ):
            return None
        tree = Phrase(
            ["does", other.phrase],
            "match",
            [Phrase(["the"], attribute, [Phrase([], "of", [phrase])]), "?"],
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
            tree = Phrase([], "is", [phrase, _noun(attribute, named, bare=True), "?"])
            program.append(Step(f"verify {attribute}", named, [last]))
        elif hops > 1:
            there = _noun(attribute, named)._replace(after=phrase.after, thing=path[-1])
            tree = Phrase([], "is", ["there", there, "?"])
            program += [Step(f"filter {attribute}", named, [last]), Step("exist", "?", [last + 1])]
        else:
            return _ask_for_pair(world, found, attribute, named, answer)
    return _as_record(world, kind, tree, program, answer)


def _ask_for_pair(world: World, found: Reference, attribute: str, named: str, answer: str) -> Asked:
    """ "Is there a small red thing?", where the other words fit just one thing."""
    phrase, program, [thing] = found
    words = {x.operation.removeprefix("filter "): x.argument for x in program[1:]}
    words |= {"shape": phrase.word} | {attribute: named}
    adjectives = [words[x] for x in ATTRIBUTES[:-1] if x in words]
    tree = Phrase([], "is", ["there", Phrase(["a", *adjectives], words["shape"], (), thing), "?"])
    last = len(program) - 1
    program += [Step(f"filter {attribute}", named, [last]), Step("exist", "?", [last + 1])]
    return _as_record(world, "exist", tree, program, answer)


def _refer(world: World, hops: int, unspoken: str, random: Random) -> Reference | None:
    """A thing that one or two attributes pick out, then a walk that meets no thing twice."""
    if not (fitting := [x for x in world.descriptions if unspoken not in x[1]]):
        return None
    start, spoken = random.choice(fitting)
    words = {key: world.things[start][key] for key in spoken}
    noun = words.pop("shape", "thing")
    phrase, path = Phrase(["the", *words.values()], noun, (), start), [start]
    program = [Step("select", f"{noun} ({start})")]
    program += [Step(f"filter {key}", word, [n]) for n, (key, word) in enumerate(words.items())]
    for _ in range(hops - 1):
        steps = [(k, x) for k, x in world.nearest[path[-1]].items() if x not in path]
        if not steps:
            return None
        relation, thing = random.choice(steps)
        first, *rest = relation.split()
        link = Phrase(["just"], first, [Phrase([], rest[0], [phrase]) if rest else phrase])
        phrase = Phrase(["the"], "thing", [link], thing)
        program.append(Step("relate", f"_,just {relation},s ({thing})", [len(program) - 1]))
        path.append(thing)
    return Reference(phrase, program, path)


def _noun(attribute: str, value: str, bare: bool = False) -> Phrase:
    if attribute == "shape":
        return Phrase(["a"], value)
    return Phrase([], value) if bare else Phrase(["a", value], "thing")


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
