import itertools
import json
import re
from collections import Counter, defaultdict
from random import Random

import numpy as np
import pytest

from sdc.tasks.core.errors import InputError
from sdc.tasks.studies.vqa.data.generated import balanced, find_values, make_worlds
from sdc.tasks.studies.vqa.data.records import condense
from sdc.tasks.studies.vqa.data.worlds import drawn_world, read_clevr
from support import finish_here, from_preset


@pytest.fixture(scope="module", params=["drawn", "clevr"])
def asked(request):
    random = np.random.default_rng(0)
    if request.param == "drawn":
        worlds = [drawn_world(str(n), random) for n in range(200)]
    else:
        worlds = read_clevr(request.getfixturevalue("real_data") / "clevr")["validation"]
    values = find_values(worlds)
    worlds += [x.repainted(f"{x.name}-copy", values, Random(0)) for x in worlds[:50]]
    questions = [*itertools.islice(balanced(worlds, values, Random(0), "here"), 72 * 48)]
    return questions, {x.name: x.as_graph().objects for x in worlds}, values


def interpret(program, objects, values):
    """From the scene graph alone. The ids in brackets are not read."""
    results, passed = [], set()

    def value(key, attribute):
        [found] = {objects[key].name, *objects[key].attributes} & {*values[attribute]}
        return found

    def only(step):
        [key] = results[step]  # a reference picks out exactly one object
        passed.add(key)
        return key

    for step in program:
        (verb, _, attribute), argument = step.operation.partition(" "), step.argument.split(" (")[0]
        if verb == "select":
            result = [key for key, x in objects.items() if argument in ("thing", x.name)]
        elif verb == "filter":
            result = [x for x in results[step.dependencies[0]] if value(x, attribute) == argument]
        elif verb == "relate":
            link = argument.split(",")[1], only(*step.dependencies)
            result = [
                k for k, x in objects.items() if link in [(r.name, r.object) for r in x.relations]
            ]
        elif verb == "query":
            result = value(only(*step.dependencies), argument)
        else:
            found = (
                [] if verb == "exist" else [value(only(x), attribute) for x in step.dependencies]
            )
            holds = {
                "exist": results[-1],
                "verify": found == [argument],
                "same": len({*found}) == 1,
            }
            result = "yes" if holds[verb] else "no"
        results.append(result)
    return results[-1], passed | ({only(-3)} if verb == "exist" else set())


def test_a_separate_interpreter_gets_each_answer_and_its_evidence(asked):
    questions, graphs, values = asked
    for record, _ in questions:
        question = condense("", record)
        assert interpret(record.semantic, graphs[record.imageId], values) == (
            record.answer,
            {*question.needed},
        )
        assert len(question.needed) == question.hops + (question.kind == "compare")


def test_the_words_are_those_of_the_program_and_the_arcs_form_a_tree(asked):
    for record, heads in asked[0]:
        steps = [
            x.argument.split(",")[1].split()[0] for x in record.semantic if x.operation == "relate"
        ]
        assert re.findall(r"(\w+) neighbor", record.question) == steps
        named = {
            x.argument.split()[0]
            for x in record.semantic
            if re.match("filter|verify|query", x.operation)
        }
        assert named <= {*record.question.split()}
        assert len(heads) == len(record.question.split())
        roots = np.array(heads)
        for _ in heads:
            roots = roots[roots]
        assert len({*roots}) == 1


def test_the_answers_are_balanced_and_the_wording_does_not_give_them_away(asked):
    questions, by_template, by_text = asked[0], defaultdict(Counter), defaultdict(Counter)
    for record, _ in questions:
        last = record.semantic[-1 - (record.semantic[-1].operation == "exist")]
        template = (
            record.types["structural"],
            condense("", record).hops,
            last.operation,
            last.argument * (last.operation == "query"),
        )
        by_template[template][record.answer] += 1
    assert len(by_template) == 4 * 3 * 4
    assert all(len({*x.values()}) == 1 for x in by_template.values())
    # A guesser that remembers the commonest answer to each text of the first half.
    for record, _ in questions[::2]:
        by_text[record.question][record.answer] += 1
    seen = [x for x, _ in questions[1::2] if x.question in by_text and x.answer in ("yes", "no")]
    assert np.mean([by_text[x.question].most_common(1)[0][0] == x.answer for x in seen]) < 0.62


def test_clevrs_neighbours_and_splits(real_data):
    [first, *_] = read_clevr(real_data / "clevr")["validation"]
    assert first.nearest[0] == {"right": 2, "rear": 2, "front": 1}
    splits = make_worlds(real_data / "clevr", from_preset("vqa-clevr").data)
    assert [*map(len, splits.values())] == [900, 100, 500]
    assert len({x.name for own in splits.values() for x in own}) == 1500


def test_a_faulty_clevr_scene_is_named(tmp_path):
    scenes = {"scenes": [{"objects": [], "relationships": {"left": [[3]]}}]}
    (tmp_path / "CLEVR_train_scenes.json").write_text(json.dumps(scenes))
    with pytest.raises(InputError, match=r"scenes\[0\]: relationships\.left must list"):
        read_clevr(tmp_path)


def test_an_objects_steps_are_the_relations_that_lead_to_it(asked):
    for record, _ in asked[0][:300]:
        question, compared = condense("", record), record.types["structural"] == "compare"
        assert sorted(question.steps) == [0] * compared + [*range(question.hops)]
        steps = dict(zip(question.needed, question.steps, strict=True))
        assert steps[re.search(r"\((\d+)\)", record.semantic[0].argument)[1]] == 0


def test_the_words_weights_average_to_the_map_and_one_encoder_has_no_rival(tmp_path):
    data = {"train": 200, "validation": 40, "test": 200}
    variants = ["GCN-fusion", "GCN-aligned"]
    experiment = from_preset("vqa-shapes", data, variants=variants, epochs=1, width=16, layers=1)
    results, page = finish_here(tmp_path, experiment)
    words = results.detail("words").query("seed == 0")
    asked = results.detail("hops").query("seed == 0 and variant == 'GCN-aligned' and hops > 1")
    asked = asked.loc[asked.kind != "compare"]  # which needs two objects at no steps
    mass = words.groupby(["id", "steps"]).mass.mean().groupby("id").sum()
    np.testing.assert_allclose(mass[asked.id], asked.mass, atol=1e-5)
    assert "Does alignment help?" in page
    assert "more than a GAT" not in page
    assert "compare: GCN-aligned" in page
