"""How well and how fast citations are made, beside shared words, ContextCite and AT2 (Linux).

    python citations.py DATA [PART]...

DATA holds xquad/xquad.en.json and hotpotqa/hotpotqa_100.json. The parts are those of `PARTS`, and
each writes its own file. The rivals need `pip install context-cite at2`. Times are of the CPU, on
one thread. Every choice in the methods was made on XQuAD's even articles, and the heads are fitted
there. All the figures are of its odd articles, and of HotpotQA.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from common import DEVICE, RESULTS, fresh_processes, memory_mb, publish, seconds, spread
from needs import need_libraries, need_models, need_sample, sized
from sklearn.metrics import roc_auc_score

import sdc
from sdc.tasks.cite import check
from sdc.tasks.cite.citing import Answered, Cited, Citer, groups_of, open_prompts
from sdc.tasks.cite.heads import FittedHeads, fit
from sdc.tasks.cite.model import Model, Worker, load_generator
from sdc.tasks.cite.settings import Options
from sdc.tasks.core.display import Silent
from sdc.tasks.datasets.marked_texts.sourced import Prompts, find_sentences
from sdc.tasks.metrics.intervals import Measurement

DATA = need_sample("")
MODELS = {"smol": "HuggingFaceTB/SmolLM2-135M-Instruct", "t5": "google/flan-t5-small"}
LONGEST = 500  # tokens of a prompt, so that it fits flan-t5's window
FITTED, RANKED, DELETED, HARD, TIMED = sized((50, 120, 48, 36, 16), tiny=(4, 6, 2, 2, 1))  # prompts
AGAINST_CONTEXT_CITE = 8
AT2_PROMPTS, AT2_MASKS = 32, 16  # to save time; its own default is 32 masks

Row = dict[str, Any]


def xquad(half: int) -> list[Row]:
    """One question for each paragraph, with another of its article before or after it."""
    articles = json.loads((DATA / "xquad/xquad.en.json").read_text())["data"][half::2]
    random, rows = np.random.default_rng(half), []
    for paragraphs in (x["paragraphs"] for x in articles):
        for number, own in enumerate(paragraphs):
            asked = own["qas"][random.integers(len(own["qas"]))]
            other = paragraphs[(number + 1 + random.integers(4)) % 5]["context"]
            before, after = ("", f"\n\n{other}") if random.random() < 0.5 else (f"{other}\n\n", "")
            rows.append(_row(asked, before, own["context"], after, paragraphs[0]["context"]))
    return [rows[x] for x in random.permutation(len(rows))]


def repeated() -> list[Row]:
    """Questions whose answer stands word for word in several sentences of the two paragraphs."""
    articles = json.loads((DATA / "xquad/xquad.en.json").read_text())["data"][1::2]
    random, rows = np.random.default_rng(2), []
    for paragraphs in (x["paragraphs"] for x in articles):
        for own in paragraphs:
            for asked in own["qas"]:
                answer = asked["answers"][0]["text"]
                others = [x["context"] for x in paragraphs if x is not own]
                other = max(others, key=lambda x: x.count(answer))
                ends = ("", f"\n\n{other}") if random.random() < 0.5 else (f"{other}\n\n", "")
                row = _row(asked, ends[0], own["context"], ends[1], paragraphs[0]["context"])
                sentences = (row["sources"][slice(*x)] for x in find_sentences(row["sources"]))
                rows += [row] * (sum(answer in x for x in sentences) > 1)
    return [rows[x] for x in random.permutation(len(rows))]


def _row(asked: Row, before: str, own: str, after: str, article: str) -> Row:
    text, start = asked["answers"][0]["text"], len(before) + asked["answers"][0]["answer_start"]
    row = {"id": asked["id"], "question": asked["question"], "answer": text, "group": article}
    return row | {"sources": before + own + after, "evidence": [start, start + len(text)]}


def hotpot() -> list[Row]:
    """The two supporting paragraphs and one of the others, in their own order, by sentences."""
    rows = []
    for row in json.loads((DATA / "hotpotqa/hotpotqa_100.json").read_text()):
        titles = {x for x, _ in row["supporting_facts"]}
        titles.add(next(x for x, _ in row["context"] if x not in titles))
        kept = [(x, n, y) for x, own in row["context"] if x in titles for n, y in enumerate(own)]
        kept = [x for x in kept if x[2].strip()]
        rows.append(
            {"id": row["_id"], "question": row["question"], "answer": row["answer"]}
            | {"sources": " ".join(y.strip() for *_, y in kept)}
            | {"evidence": [y.strip() for x, n, y in kept if [x, n] in row["supporting_facts"]]}
        )
    return rows


@cache
def load(name: str) -> Model:
    return load_generator(MODELS[name], DEVICE)


def citer(name: str, rows: Sequence[Row], method: str = "blocks") -> Citer:
    options = Options(heads="fitted") if method == "heads" else Options(method=method)
    heads = fitted(name).heads if method == "heads" else ()
    runner = partial(map, Worker(load(name)).do)
    given = open_prompts(rows, options) if rows else Prompts(place="", prompts=[])
    return Citer(load(name), given, options, heads, runner, Silent().progress)


def usable(name: str, rows: Sequence[Row], count: int) -> list[Answered]:
    rows = sized(rows, tiny=sorted(rows, key=lambda x: len(x["sources"]))[:count])
    return [x for x in citer(name, rows).answer() if len(x.tokens.prompt) <= LONGEST][:count]


@cache
def fitted(name: str) -> FittedHeads:
    if not (file := RESULTS / f"citations-{name}-heads.json").exists():
        cited = citer(name, []).cite(usable(name, xquad(0), FITTED), to_fit=True)
        fit(load(name), cited, "xquad").save(file)
    return FittedHeads.read(file)


def rounded(figures: Any) -> Any:
    if isinstance(figures, dict):
        return {key: rounded(x) for key, x in figures.items()}
    return round(float(figures), 3) if isinstance(figures, float | np.floating) else figures


def compare(cited: Sequence[Cited], scores: dict[str, list[np.ndarray]]) -> dict[str, Any]:
    """Score each method on the prompts that it has scores for, which are the first."""
    scores |= {"shared words": [check.shared_words(x.answered) for x in cited]}
    scores |= {"a random source": [np.zeros_like(x.measured.scores) for x in cited]}
    falls = [x.measured.falls for x in cited if len(x.measured.falls)]
    evidence = [
        np.isin(range(y.shape[1]), x.prompt.copies[x.prompt.evidence]) + np.zeros_like(y)
        for x, y in ((x.answered, x.measured.scores) for x in cited)
    ]
    groups = np.repeat(groups_of(cited), [len(x) for x in evidence])
    exact = check.fall_of_first(falls, falls)
    shared = check.fall_of_first(scores["shared words"][: len(falls)], falls)
    figures: dict[str, Any] = {
        "prompts": len(cited),
        "with exact deletion": len(falls),
        "tokens": float(np.mean([len(x.answered.tokens.prompt) for x in cited])),
        "sources": float(np.mean([x.shape[1] for x in evidence])),
    }
    for method, own in (scores | {"exact deletion": falls}).items():
        hits = check.fall_of_first(own, evidence[: len(own)])
        table = pd.DataFrame({"seed": 0, "group": groups[: len(hits)], "hit": hits})
        fall, same = check.fall_of_first(own[: len(falls)], falls), groups[: len(exact)]
        figures[method] = {
            "evidence first": Measurement.of(table, "hit").estimate(),
            "fall": check.estimate_mean(fall, same),
            "share of exact": check.estimate_ratio(fall, exact, same),
            "lead over shared words": check.estimate_mean(fall - shared, same),
        }
    return rounded(figures)


def quality(name: str, rows: Sequence[Row], count: int, deleted: int) -> dict[str, Any]:
    answered = usable(name, rows, count)
    cited = citer(name, []).cite(answered, checked=answered[:deleted])
    heads = citer(name, [], "heads").cite(answered)
    scores = {"late blocks": cited, "fitted heads": heads}
    figures = compare(cited, {k: [x.measured.scores for x in own] for k, own in scores.items()})
    return figures | {"self-check": rounded(asdict(check.check_citations(cited))), "cited": cited}


def on_xquad(name: str) -> dict[str, Any]:
    figures = quality(name, xquad(1), RANKED, DELETED)
    cited = figures.pop("cited")
    stored = [[x.measured.scores.tolist(), x.measured.falls.tolist()] for x in cited[:DELETED]]
    (RESULTS / f"citations-{name}-falls.json").write_text(json.dumps(stored))
    rows, swapped = {x["id"]: x for x in xquad(1)}, []
    prompts = [x.answered.prompt for x in cited]
    for number, prompt in enumerate(prompts[: RANKED // 2]):
        other = next(x for x in [*prompts[number:], *prompts] if x.group != prompt.group)
        swapped.append(rows[prompt.id] | {"answer": other.answer})
    foreign = citer(name, [], "heads").cite(citer(name, swapped).answer())
    true, false = (np.array([x.measured.support.mean() for x in own]) for own in (cited, foreign))
    random = np.random.default_rng(0)
    draws = [_auroc(*(random.choice(x, len(x)) for x in (true, false))) for _ in range(1000)]
    figures["support"] = {
        "foreign answers": len(false),
        "auroc": _auroc(true, false),
        **dict(zip(("low", "high"), np.quantile(draws, (0.025, 0.975)), strict=True)),
        "auroc of one half of the true answers against the other": _auroc(true[::2], true[1::2]),
        "true answers under 0.2": np.mean(true < 0.2),
        "foreign answers under 0.2": np.mean(false < 0.2),
    }
    return rounded(figures)


def _auroc(true: np.ndarray, false: np.ndarray) -> float:
    return float(roc_auc_score([1] * len(true) + [0] * len(false), [*true, *false]))


def on_hard(name: str, rows: Callable[[], list[Row]]) -> dict[str, Any]:
    return {k: x for k, x in quality(name, rows(), HARD, HARD).items() if k != "cited"}


@torch.no_grad()
def plain_pass(model: Model, one: Answered) -> None:
    """Of the prompt and the answer, with logits at the answer's tokens alone."""
    prompt, answer = (torch.tensor(x, device=DEVICE).long()[None] for x in one.tokens[:2])
    if model.config.is_encoder_decoder:
        model.module(prompt, labels=answer, use_cache=False)
    else:
        ids = torch.cat([prompt, answer[:, :-1]], 1)
        model.module(ids, logits_to_keep=answer.size(1), use_cache=False)


def cite_one(name: str, one: Answered, method: str) -> Callable[[], object]:
    """From the text to the scores and the support, with the model already loaded."""
    own = citer(name, [], method)
    own.given = replace(own.given, prompts=[one.prompt])
    return lambda: own.cite(own.answer())


def speed(name: str) -> dict[str, Any]:
    answered, ratios = usable(name, xquad(1), TIMED), {"heads": [], "blocks": [], "plain": []}
    cite_one(name, answered[0], "heads")()
    for one in answered:
        plain = partial(plain_pass, load(name), one)
        times = [seconds(x) for x in (cite_one(name, one, "heads"), plain)]
        times += [seconds(x) for x in (cite_one(name, one, "blocks"), plain)]
        for key, x in zip(ratios, (times[0], times[2], times[3]), strict=True):
            ratios[key].append(x / times[1])
    return {"prompts": TIMED} | {f"{key} over a plain pass": spread(x) for key, x in ratios.items()}


def control(name: str) -> dict[str, Any]:
    """The same model with random weights, whose citations must not hold."""
    untrained, ids = load(name).untrained(7), [x.prompt.id for x in usable(name, xquad(1), RANKED)]
    rows = sorted((x for x in xquad(1) if x["id"] in ids), key=lambda x: len(x["sources"]))[:12]
    found = sdc.cite(untrained.module, tokenizer=untrained.processor, data=rows, check=8)
    return rounded({"check": found["check"], "verdicts": found["maps"]["blocks"]["verdicts"]})


def _with_stored_falls(count: int) -> Iterator[Cited]:
    stored = json.loads((RESULTS / "citations-smol-falls.json").read_text())
    cited = citer("smol", [], "heads").cite(usable("smol", xquad(1), count))
    for (one, measured), (_, falls) in zip(cited, stored, strict=False):
        yield Cited(one, replace(measured, falls=np.array(falls)))


def _stored_blocks(count: int) -> list[np.ndarray]:
    stored = json.loads((RESULTS / "citations-smol-falls.json").read_text())
    return [np.array(x) for x, _ in islice(stored, count)]


def against_context_cite() -> dict[str, Any]:
    """At its defaults, but with our sentences, prompt and answer, so that the falls compare."""
    need_libraries(context_cite="context-cite")
    with patch("nltk.download"):  # its sentence splitter is not used
        from context_cite import ContextCiter
        from context_cite.context_partitioner import SimpleContextPartitioner

    model, cited = load("smol"), [*_with_stored_falls(AGAINST_CONTEXT_CITE)]
    theirs, ratios = [], {"heads": [], "blocks": []}
    for one in (x.answered for x in cited):
        context, spans = one.prompt.context, one.prompt.spans
        parts = SimpleContextPartitioner(context)
        gaps = [context[x[1] : y[0]] for x, y in zip([(0, 0), *spans], spans, strict=False)]
        parts._cache |= {"parts": one.prompt.sources, "separators": gaps}
        form = {"prompt_template": "{context}\n\n{query}", "partitioner": parts}
        rival = ContextCiter(model.module, model.processor, context, one.prompt.question, **form)
        rival._cache["output"] = one.rendered.text + one.reply.answer
        slow = seconds(lambda x=rival: theirs.append(x.get_attributions(verbose=False)[None]))
        for method, own in ratios.items():
            own.append(slow / seconds(cite_one("smol", one, method)))
    scores = {"late blocks": _stored_blocks(len(cited)), "ContextCite": theirs}
    figures = compare(cited, scores | {"fitted heads": [x.measured.scores for x in cited]})
    return figures | {f"times faster with {key}": spread(x) for key, x in ratios.items()}


def against_at2() -> dict[str, Any]:
    """Trained on the first of the prompts that our heads were fitted on, in its usual bfloat16."""
    need_libraries(at2="at2")
    with patch("nltk.download"):
        from at2.attribution.attributors import ScoreEstimationAttributor
        from at2.attribution.features import AttentionFeatureExtractor
        from at2.attribution.trainer import LinearScoreEstimatorTrainer
        from at2.tasks import AttributionTask

    class Task(AttributionTask):
        def __init__(self, one: Answered, *model: Any) -> None:
            super().__init__(*model)
            self.one = one
            self.set_generation(one.reply.answer)

        input_text = property(lambda self: self.one.rendered.text)
        target_token_range = property(lambda x: (x.generation_token_start, x.generation_token_end))

        def _get_source_token_ranges(self) -> list[tuple[int, int]]:
            tokens = self.one.tokens
            own = (np.flatnonzero(tokens.sources == x) for x in range(tokens.source_count))
            return [(int(x[0]), int(x[-1]) + 1) for x in own]

    model, cited = load("smol"), [*_with_stored_falls(DELETED)]
    module, tokenizer = load_generator(MODELS["smol"], DEVICE).module.bfloat16(), model.processor
    training = usable("smol", xquad(0), AT2_PROMPTS)
    features = AttentionFeatureExtractor(30, 9, "llama")
    with tempfile.TemporaryDirectory() as folder:
        trainer = LinearScoreEstimatorTrainer(
            folder, training, module, tokenizer, Task, features, None, AT2_MASKS
        )
        trainer._generations = {n: x.reply.answer for n, x in enumerate(training)}
        trainer._task_datas = {
            n: {"num_sources": x.tokens.source_count, "num_targets": 1}
            for n, x in enumerate(training)
        }
        taken = seconds(trainer.compute_features_and_outputs)
        estimator = trainer.train(batch_size=len(training), device=str(DEVICE))
    theirs = []
    for one in (x.answered for x in cited):
        rival = ScoreEstimationAttributor(Task(one, module, tokenizer), estimator)
        theirs.append(np.tile(rival.get_attribution_scores(), (len(one.statements), 1)))
    scores = {"late blocks": _stored_blocks(len(cited)), "AT2": theirs}
    figures = compare(cited, scores | {"fitted heads": [x.measured.scores for x in cited]})
    return figures | {"seconds of AT2's ablations": round(taken), "masks": AT2_MASKS}


def _peak(length: int, method: str) -> dict[str, float]:
    """What citing adds to the process at its peak. There is a source for every 41 tokens."""
    torch.set_num_threads(1)
    tokenizer, count = load("smol").processor, length * 200 // 8192
    ids = tokenizer(" ".join(x["sources"] for x in xquad(1)[:60]), verbose=False)["input_ids"]
    for room in range(length - 80 - 2 * count, 0, -8):
        sources = [tokenizer.decode(x) for x in np.array_split(ids[:room], count)]
        if answered := [
            x
            for x in citer("smol", [xquad(1)[0] | {"sources": sources, "evidence": []}]).answer()
            if len(x.tokens.prompt) + len(x.tokens.answer) <= length
        ]:
            break
    [one] = answered
    work = cite_one("smol", one, method)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak of loading
    before, taken = memory_mb("VmRSS"), seconds(work)
    sizes = {"tokens": len(one.tokens.prompt) + len(one.tokens.answer), "sources": count}
    return sizes | {"mb": round(memory_mb("VmHWM") - before), "seconds": round(taken, 1)}


def memory() -> dict[str, Any]:
    figures = {}
    for length in (2048, 8192):
        for method in ("heads", "blocks"):
            with fresh_processes(1) as pool:
                figures[f"{length}, {method}"] = pool.submit(_peak, length, method).result()
    return figures


PARTS: dict[str, Callable[[], dict[str, Any]]] = {
    **{f"{x}-xquad": partial(on_xquad, x) for x in MODELS},
    **{f"{x}-speed": partial(speed, x) for x in MODELS},
    **{f"{x}-repeated": partial(on_hard, x, repeated) for x in MODELS},
    **{f"{x}-hotpot": partial(on_hard, x, hotpot) for x in MODELS},
    **{f"{x}-control": partial(control, x) for x in MODELS},
    "context-cite": against_context_cite,
    "at2": against_at2,
    "memory": memory,
}

if __name__ == "__main__":
    need_models(*MODELS.values())
    RESULTS.mkdir(exist_ok=True)
    torch.set_num_threads(1)
    for part in sys.argv[2:] or sized(PARTS, tiny=["t5-xquad", "t5-speed", "t5-hotpot"]):
        publish(f"citations-{part}", PARTS[part]())
