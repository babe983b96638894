from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sdc.models.shared.probe import EVERY_ROW, Probe
from sdc.tasks.audit.loading import load_model
from sdc.tasks.audit.map_slices import MapSlice
from sdc.tasks.audit.methods import BUILT_IN
from sdc.tasks.audit.opening import open_queries
from sdc.tasks.audit.records import dump_records, load_records
from sdc.tasks.audit.task import Request
from sdc.tasks.audit.tasks import TASKS
from sdc.tasks.audit.trace import trace_attention
from sdc.tasks.audit.worker import Worker
from sdc.tasks.datasets.marked_texts import Text, Unusable, generated
from sdc.tasks.datasets.marked_texts.files import open_texts
from text_models import CPU, FAMILIES, PASSAGES, llava, tiny
from vision_models import first_order_and_exact

ROWS = [
    {"text": x.text, "evidence": [*x.spans], "question": "Who has the ball?", "answer": answer}
    for x, answer in zip(generated.ioi(4).texts, ("Tom", "the red kite", "42", "Mary"), strict=True)
]


def task_of(model):
    return TASKS[model.task](model, Request())


def quoting(text, quotation, **fields):
    start = text.index(quotation)
    return Text(name="", text=text, spans=[(start, start + len(quotation))], **fields)


def marked(prompt):
    """The tokens whose word has evidence."""
    return prompt.tokens["input_ids"][np.append(prompt.evidence, 0)[prompt.segments] > 0]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("family", ["BERT", "GPT-2", "Llama", "T5"])
def test_the_probe_equals_eager_attention_under_padding(family, side):
    module, real = tiny(family).module, torch.arange(9) < torch.tensor([[9], [5]])
    real = real.flip(1) if side == "left" else real
    inputs = {"input_ids": torch.randint(6, 900, (2, 9)) * real, "attention_mask": real.long()}
    inputs |= {"decoder_input_ids": torch.randint(6, 900, (2, 3))} if family == "T5" else {}
    seen = []
    with Probe(lambda _, call: seen.append(call.weights(EVERY_ROW))):
        logits = module(**inputs).logits
    assert torch.equal(logits, module(**inputs).logits)
    for part in (x for x in module.modules() if hasattr(x, "set_attn_implementation")):
        part.set_attn_implementation("eager")
    own = module(**inputs, output_attentions=True)
    if family == "T5":
        decoder = zip(own.decoder_attentions, own.cross_attentions, strict=True)
        expected = [*own.encoder_attentions, *(x for pair in decoder for x in pair)]
    else:  # a padded query that sees nothing has no defined row
        seen, expected = ([x.transpose(1, 2)[real] for x in y] for y in (seen, own.attentions))
    torch.testing.assert_close(seen, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_batch_gives_each_examples_own_rows_and_answer(family):
    queries = open_queries(model := tiny(family), ROWS, Request())
    [batch] = queries.batches(range(4))
    batch = batch.shortened()
    found, task = trace_attention(batch.bind(model), batch), task_of(model)
    for part in (x for x in model.module.modules() if hasattr(x, "set_attn_implementation")):
        part.set_attn_implementation("eager")
    for example, row in enumerate(ROWS):
        fields = {key: row[key] for key in ("text", "question", "answer")}
        prompt = task.prompt(Text(name="", spans=row["evidence"], **fields), 0)
        inputs = {name: torch.tensor(x).long()[None] for name, x in prompt.tokens.items()}
        count, wanted = len(prompt.segments), torch.tensor([prompt.wanted])
        if family == "T5":
            inputs["decoder_input_ids"] = torch.tensor([[*prompt.started, *prompt.wanted[:-1]]])
        elif model.task == "generate":
            inputs["input_ids"] = torch.cat([inputs["input_ids"], wanted[:, :-1]], 1)
        own = model.module(**inputs, output_attentions=True)
        weights = torch.cat(own.cross_attentions if family == "T5" else own.attentions, 1)[0]
        writing = slice(-wanted.size(1), None)
        queries = {"BERT": [0], "GPT-2 classes": [count - 1]}.get(family, writing)
        queries = prompt.asking if family in ("BERT span", "BERT base") else queries
        by_token = weights[:, queries, :count].mean(1)
        words = [by_token[:, prompt.segments == x].sum(1) for x in range(len(prompt.evidence))]
        rows = found.heads[example, :, : len(words)]
        torch.testing.assert_close(rows, torch.stack(words, 1), atol=1e-5, rtol=0)
        if model.task in ("generate", "seq2seq"):
            chances = own.logits[0, -wanted.size(1) :].log_softmax(-1).gather(1, wanted.T)
            assert found.target.score(found.output)[example] == pytest.approx(
                chances.sum().item(), abs=1e-4
            )
            assert model.processor.decode(wanted[0]).strip() == row["answer"]


@pytest.mark.parametrize("family", [x for x in FAMILIES if x != "BERT base"])
def test_an_effect_is_exact_for_a_small_move(family):
    model = tiny(family)
    [batch] = open_queries(model, ROWS, Request()).batches(range(4))
    first, exact = first_order_and_exact(model, batch, 0.02)
    assert exact.abs().max() > 2e-5
    torch.testing.assert_close(first, exact, rtol=0, atol=0.05 * exact.abs().max() + 1e-5)


@pytest.mark.parametrize("family", ["BERT", "Llama", "T5"])
def test_a_word_that_is_taken_out_has_no_say(family):
    model = tiny(family)
    [batch] = open_queries(model, ROWS, Request()).batches(range(4))
    gone = batch.evidence > 0
    ids = batch.tokens["input_ids"].masked_fill(batch.layers[0].to_tokens(gone), 77)
    other = replace(batch, tokens=batch.tokens | {"input_ids": ids})
    assert not torch.allclose(*(x.shortened().bind(model)() for x in (batch, other)), atol=1e-4)
    torch.testing.assert_close(*(x.shortened().without(gone).bind(model)() for x in (batch, other)))


@pytest.mark.parametrize("language", PASSAGES)
@pytest.mark.parametrize("family", ["BERT span", "GPT-2", "Llama", "T5"])
def test_evidence_lands_on_its_tokens_in_any_script(family, language):
    model, (text, quotation) = tiny(family), PASSAGES[language]
    prompt = task_of(model).prompt(quoting(f" {text}", quotation, question="Where?"), 0)
    pieces = np.split(np.array([*f" {text}"]), prompt.edges)[1:-1]
    words = "".join("".join(x) for x, share in zip(pieces, prompt.evidence, strict=True) if share)
    decode, encode = model.processor.decode, model.processor.encode
    expected = decode(encode(words.strip(), add_special_tokens=False))
    assert "".join(decode(marked(prompt)).split()) == "".join(expected.split())
    assert quotation in words
    if language != "zh":  # there a token may join the evidence to its neighbours
        assert words.strip(" ,") == quotation


@pytest.mark.parametrize("language", ["en", "de", "es", "zh"])
def test_xquads_answers_are_the_tokens_that_are_marked(real_data, language):
    model = tiny("GPT-2", max_position_embeddings=4096)
    found, task = open_texts(real_data / f"xquad/xquad.{language}.json"), task_of(model)
    assert len(found.texts) == 1190
    assert found.groups.max() == 239
    exact = 0
    for text in found.texts[::10]:
        said = model.processor.decode(marked(task.prompt(text, 0)))
        assert "".join(text.answer.split()) in "".join(said.split())
        exact += "".join(text.answer.split()) == "".join(said.split())
    assert exact > 0.9 * 119


def test_a_slice_is_the_same_in_any_batches_and_can_be_stored():
    queries = open_queries(tiny("Llama"), ROWS, Request())
    found = []
    for parts in ([range(4)], [[0], [1, 2], [3]]):
        batches = [x for part in parts for x in queries.batches(part)]
        methods = {name: BUILT_IN[name] for name in ("rollout", "best-head", "input-x-gradient")}
        piece = MapSlice(batches=batches, parts=methods, choosing=False, best=3)
        records = load_records(dump_records(Worker(queries.model).do(piece)))
        assert sum(x.with_evidence for x in records) == 4
        maps = {(k, n): x for own in records for k in methods for n, x in own.by_part[k].items()}
        found.append([maps, sum(x.head_totals for x in records)])
    torch.testing.assert_close(*found, atol=1e-4, rtol=0)


def test_a_prompt_has_one_start_and_its_question_is_no_segment():
    text = quoting(
        "Tom has the ball.", "Tom", question="Who has the ball?", lead="It is", answer="Tom"
    )
    expected = {
        "GPT-2": "<s>Tom has the ball.\n\nQuestion: Who has the ball?\nAnswer: It is",
        "Llama": "<s>user: Tom has the ball.\n\nWho has the ball?</s>assistant: It is",
    }
    for family, whole in expected.items():
        prompt = task_of(model := tiny(family)).prompt(text, 0)
        ids = prompt.tokens["input_ids"]
        assert model.processor.decode(ids) == whole
        assert model.processor.decode(ids[prompt.segments >= 0]).strip() == text.text
        assert prompt.evidence.tolist() == [1, 0, 0, 0, 0]


SHORT = {x: task_of(tiny(x, max_position_embeddings=40)) for x in ("BERT span", "GPT-2")}


@given(st.sampled_from([*SHORT]), st.integers(0, 90), st.integers(0, 90), st.integers(0, 9))
def test_a_window_holds_the_evidence_and_the_question(family, before, after, seed):
    text = " ".join([*["stone"] * before, "to Mary", *["rope"] * after, "end"])
    prompt = SHORT[family].prompt(quoting(text, "to Mary", question="Who?", answer="Mary"), seed)
    ids, decode = prompt.tokens["input_ids"], SHORT[family].tokenizer.decode
    assert (36 if prompt.is_cut else 0) < len(ids) <= 40
    assert decode(marked(prompt)).lower().split() == ["to", "mary"]
    assert "who" in decode(ids[prompt.segments < 0]).lower().replace(" ", "")
    assert text[prompt.edges[prompt.evidence.argmax()] :].startswith("to Mary")
    if family == "BERT span":
        assert decode(ids[prompt.wanted[0] : prompt.wanted[1] + 1]) == "mary"


def test_a_window_is_at_a_random_offset_unless_the_text_is_continued():
    text = quoting(" ".join([*["stone"] * 60, "Mary", *["rope"] * 20]), "Mary")
    places = {
        question: {
            SHORT["GPT-2"].prompt(replace(text, question=question), x).evidence.argmax()
            for x in range(30)
        }
        for question in (None, "Who?")
    }
    assert len(places[None]) == 1
    assert len(places["Who?"]) > 5


@pytest.mark.parametrize(
    ("family", "text", "cause"),
    [
        ("GPT-2", quoting("Mary" + " rope" * 60, "Mary"), "window cuts off"),
        (
            "BERT span",
            quoting("a" + " rope" * 60 + " b", " rope" * 60, question="?"),
            "window cuts off",
        ),
        ("BERT span", quoting("to Mary", "Mary"), "no question"),
        ("GPT-2", quoting("to </s> Mary", "Mary"), "special tokens"),
        ("GPT-2", quoting("to Mary", "to Mary"), "all evidence"),
        ("GPT-2", quoting("to Mary", "to", answer="Tom", foil="Tom Tom"), "the same token"),
        ("T5", quoting("to Mary", "to", answer="Ж"), "cannot spell"),
    ],
)
def test_what_a_model_cannot_be_asked_has_its_cause(family, text, cause):
    with pytest.raises(Unusable, match=cause):
        (SHORT.get(family) or task_of(tiny(family))).prompt(text, 0)


def test_a_pictures_tokens_lie_where_the_processor_put_them():
    module, processor = llava()
    model, mask = (
        load_model(module, CPU, processor=processor, takes="pictures"),
        np.zeros((32, 64), bool),
    )
    mask[:8, 40:48] = True  # the top right of the middle square
    noise = np.random.default_rng(0).integers(256, size=(4, 32, 64, 3), dtype=np.uint8)
    rows = [(x, mask, label) for x, label in zip(noise, ["cat", "tall giraffe"] * 2, strict=True)]
    [batch] = open_queries(model, rows, Request()).batches(range(4))
    assert batch.evidence[0].nonzero().flatten().tolist() == [6, 7, 14, 15]
    found = trace_attention((batch := batch.shortened()).bind(model), batch)
    model.module.set_attn_implementation("eager")
    text = "<s>user: <image>What colour is the cat?</s>assistant: The cat is"
    inputs = processor(text=text, images=[noise[0]], return_tensors="pt")
    weights = torch.cat(model.module(**inputs, output_attentions=True).attentions, 1)
    expected = weights[0, :, -1, inputs["input_ids"][0] == 5]
    torch.testing.assert_close(found.heads[0], expected, atol=1e-5, rtol=0)
