"""Rerankers, embedders, taggers and masked language models, each against its usual way of use."""

import json

import numpy as np
import pytest
import torch
import transformers

import sdc
from architectures import WORDS, Case, build, in_eager, sharpened, small, text_rows, word_tokenizer
from sdc.tasks.core.errors import InputError
from sdc.tasks.datasets.marked_texts import generated
from sdc.tasks.inspect.audits import AuditBench

PAIRS = text_rows("extract")
MASKED = [x | {"text": f"{x['text']} <mask> w0"} for x in PAIRS]
MAPS = "last,input-x-gradient"


def save(folder, module, **files):
    module.save_pretrained(folder)
    word_tokenizer().save_pretrained(folder)
    for name, document in files.items():
        (file := folder / f"{name}.json").parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(document))
    return folder


def first_map(found, table, column):
    return found[table].loc[found[table]["map"] == "last", column].tolist()


def assert_nothing_is_learned(found):
    assert "yes" not in [x["verdicts"]["learned"] for x in found["maps"].values()]


def test_a_reranker_gets_the_query_first_and_explains_its_logit(tmp_path):
    module = build(Case("classify-text", "bert", {"num_labels": 1}))
    with pytest.raises(InputError, match="Choose --task rerank"):
        sdc.audit(module, PAIRS, tokenizer=word_tokenizer())
    module.config.sentence_transformers = {}
    (data := tmp_path / "pairs.json").write_text(json.dumps(PAIRS))
    found = sdc.audit(save(tmp_path / "model", module), data, maps=MAPS, out=tmp_path / "out")
    usual = transformers.pipeline("text-classification", module, tokenizer=word_tokenizer())
    pairs = [{"text": x["question"], "text_pair": x["text"]} for x in PAIRS]
    expected = [x["score"] for x in usual(pairs, function_to_apply="none")]
    assert (found["task"], found["accuracy"]) == ("rerank", None)
    assert "only each answer" in found["reasons"]["shortcut"]
    assert first_map(found, "scores", "score") == pytest.approx(expected, abs=1e-5)
    assert_nothing_is_learned(found)
    reply = AuditBench(tmp_path / "out").ask(0, 1, "masked")
    assert (reply["measure"], reply["now"]["shares"]) == ("relevance logit", [])
    assert reply["own"]["score"] == pytest.approx(expected[1], abs=1e-5)
    assert reply["now"]["score"] != reply["own"]["score"]


@pytest.mark.parametrize(
    ("pooling", "rows"),
    [({"pooling_mode_mean_tokens": True}, slice(None)), ({"pooling_mode": "cls"}, slice(1))],
)
def test_an_embedder_sees_each_text_alone_with_its_own_pooling_and_prompts(tmp_path, pooling, rows):
    module = sharpened(lambda: transformers.BertModel(small("bert")))
    steps = [
        {"type": f"sentence_transformers.models.{x}", "path": x} for x in ("Transformer", "Pooling")
    ]
    prompts = {"prompts": {"query": "w1 ", "document": "w2 "}}
    files = {"modules": steps, "Pooling/config": pooling, "config_sentence_transformers": prompts}
    found, eager = sdc.audit(save(tmp_path, module, **files), PAIRS, maps=MAPS), in_eager(module)
    results = zip(
        PAIRS,
        first_map(found, "scores", "score"),
        first_map(found, "weights", "weights"),
        strict=True,
    )
    for pair, score, weights in results:
        query, passage = (
            eager(**word_tokenizer()(x, return_tensors="pt"), output_attentions=True)
            for x in (f"w1 {pair['question']}", f"w2 {pair['text']}")
        )
        cosine = torch.cosine_similarity(*(x[0][:, rows].mean(1) for x in (query, passage)))
        assert score == pytest.approx(cosine.item(), abs=1e-5)
        expected = passage.attentions[-1][0, :, rows, 2:-1].mean((0, 1)).detach()
        np.testing.assert_allclose(weights, expected, atol=1e-5)
    assert_nothing_is_learned(found)
    assert sdc.audit(tmp_path, text_rows("classify-text"), maps="last")["task"] == "encode-text"
    save(tmp_path, module, modules=[*steps, {"type": "models.Dense", "path": "2"}])
    with pytest.raises(InputError, match="has Dense, which we cannot follow"):
        sdc.audit(tmp_path, PAIRS)


def test_a_text_that_its_answer_continues_gets_a_mask_at_its_end():
    module = sharpened(lambda: transformers.BertForMaskedLM(small("bert")))
    rows = [x | {"answer": "w5"} for x in text_rows("classify-text")]
    found = sdc.audit(module, rows, tokenizer=word_tokenizer(), maps="last")
    inputs = word_tokenizer()(f"{rows[0]['text']} <mask>.", return_tensors="pt")
    expected = module(**inputs).logits[0, -3, word_tokenizer().convert_tokens_to_ids("w5")]
    assert first_map(found, "scores", "score")[0] == pytest.approx(expected.item(), abs=1e-5)


def test_a_tagger_is_read_at_the_word_that_is_asked_for(tmp_path):
    tags = {0: "B-PER", 1: "O", 2: "B-LOC"}
    module = sharpened(
        lambda: transformers.BertForTokenClassification(small("bert", id2label=tags))
    )
    rows = [x | {"word": x["text"].split()[n], "label": "b-loc"} for x in PAIRS for n in (5, 7)]
    long = rows[0] | {"text": f"{'w57 ' * 80}{rows[0]['text']}{' w57' * 80}"}
    odd = [rows[0] | {"word": "w57 w57"}, {k: x for k, x in rows[0].items() if k != "word"}]
    (data := tmp_path / "rows.json").write_text(json.dumps([*rows, long, *odd]))
    found = sdc.audit(save(tmp_path / "model", module), data, maps=MAPS, out=tmp_path / "out")
    assert (found["task"], found["n"]) == ("tag", 9)
    assert any("2 examples with no `word`" in x for x in found["notes"])
    assert first_map(found, "weights", "example") == [0, 0, 1, 1, 2, 2, 3, 3, 4]
    assert first_map(found, "weights", "query") == [0, 1] * 4 + [0]
    usual = transformers.pipeline("ner", module, tokenizer=word_tokenizer(), ignore_labels=[])
    bench = AuditBench(tmp_path / "out")
    for number, row in enumerate(rows):
        place, own = row["text"].split().index(row["word"]), bench.ask(0, number)["own"]
        tagged = usual(row["text"])[place]
        assert own["shares"][0] == (tagged["entity"], pytest.approx(tagged["score"], abs=1e-5))
        inputs = word_tokenizer()(row["text"], return_tensors="pt")
        output = in_eager(module)(**inputs, output_attentions=True)
        score = output.logits[0, place + 1, 2].item()
        assert first_map(found, "scores", "score")[number] == pytest.approx(score, abs=1e-5)
        weights = output.attentions[-1][0, :, place + 1, 1:-1].mean(0).detach()
        np.testing.assert_allclose(
            first_map(found, "weights", "weights")[number], weights, atol=1e-5
        )
    assert_nothing_is_learned(found)
    shown = sdc.explain(tmp_path / "model", PAIRS[0]["text"], maps="last")["answers"]
    assert [*shown["prediction"]] == [
        x["entity"] for x in usual(PAIRS[0]["text"]) if x["entity"] != "O"
    ]


def test_a_map_that_only_stays_beside_the_tagged_word_does_not_point():
    module = sharpened(lambda: transformers.BertForTokenClassification(small("bert")))
    random, rows = np.random.default_rng(0), []
    for place in random.integers(1, 20, 40):
        words = random.choice(WORDS, 20, replace=False).tolist()
        rows.append({"text": " ".join(words), "word": words[place], "evidence": words[place - 1]})

    def word_before(call):
        return call.batch.layers[0].query[:, 0].roll(-1, 1)

    found = sdc.audit(module, rows, tokenizer=word_tokenizer(), maps=word_before, sample=4)
    entry = found["maps"]["word_before"]
    assert entry["mass"]["mean"] == entry["salience_mass"]["mean"] == 1


def test_each_built_in_name_is_marked_apart_from_its_cue():
    for text in generated.names(64).texts:
        assert text.text[slice(*text.word)] in generated.TWO_SIDED
        assert f"[{text.text[slice(*text.spans[0])]}]" in text.group


def test_a_masked_language_model_is_read_at_the_mask(tmp_path):
    module = sharpened(lambda: transformers.BertForMaskedLM(small("bert")))
    twice = MASKED[0] | {"text": f"<mask> {MASKED[0]['text']}"}
    long = MASKED[1] | {"text": f"{'w57 ' * 80}{MASKED[1]['text']}{' w57' * 80}"}
    found = sdc.audit(save(tmp_path, module), [*MASKED, twice, long], maps=MAPS)
    assert (found["task"], found["n"]) == ("fill-mask", 5)
    assert any("more than one <mask>" in x for x in found["notes"])
    usual = transformers.pipeline("fill-mask", module, tokenizer=word_tokenizer(), top_k=1)
    tops = [usual(x["text"])[0]["token_str"] for x in MASKED]
    assert first_map(found, "scores", "prediction")[:4] == tops
    inputs = word_tokenizer()(MASKED[0]["text"], return_tensors="pt")
    output = in_eager(module)(**inputs, output_attentions=True)
    answer = word_tokenizer().convert_tokens_to_ids(MASKED[0]["answer"])
    assert first_map(found, "scores", "score")[0] == pytest.approx(
        output.logits[0, -3, answer].item(), abs=1e-5
    )
    row = output.attentions[-1][0, :, -3].mean(0).detach().numpy()
    np.testing.assert_allclose(
        first_map(found, "weights", "weights")[0], np.delete(row, [0, -3, -1]), atol=1e-5
    )
    assert_nothing_is_learned(found)
    plain = sdc.audit(tmp_path, PAIRS, maps="last")
    bare = sdc.audit(tmp_path, PAIRS, maps="last", task="encode-text")
    assert (plain["task"], plain["maps"]["last"]["mass"]) == (
        bare["task"],
        bare["maps"]["last"]["mass"],
    )
