"""One run's scores. Attention is scored on its own captions, and accuracy on the references."""

from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import torch

from ....core.results import Detail
from ....datasets.shards import Columns, Shards
from ....datasets.text import Words, decode_words
from ....metrics.baselines import BASELINES, COMPARED, score_borrowed, score_top
from ....metrics.captions import CAPTION_METRICS, score_captions
from ....metrics.constant_caption import score_constant_caption
from ....metrics.measures import LOCALISATION, SPARSITY, score_queries
from ....scoring.parts import RunScores, Tables, TrainedModel
from ....scoring.rivals import OF_PICTURES, ClassAnswers, Replies
from ....scoring.splits import SHARED_METRICS, join, of_every_split, score_split, summarise_queries
from ....scoring.study import Scoring
from ....training.feed import in_order
from ..settings import Info
from ..training import CaptioningTask
from .examples import Said, answer, draw, linked_boxes, say, strips, word_gallery

TRAIN_IMAGES = 500  # the training split is scored on so many

_BY_WORD = (
    *(f"{baseline}_{metric}" for baseline in BASELINES for metric in COMPARED),
    *(f"mask_{metric}" for metric in LOCALISATION),
)
_OF_REFERENCES = (*LOCALISATION, "unmatched_rate")
OWN_METRICS = (
    *("unmatched_rate", *CAPTION_METRICS, *_BY_WORD),
    *(f"reference_{metric}" for metric in _OF_REFERENCES),
)


class Written(NamedTuple):
    images: list[str]  # the data's own ids
    captions: list[Words]
    references: list[list[Words]]
    words: Columns  # a row for each linked word


def measure(trained: TrainedModel[Info]) -> RunScores:
    shards, metrics, queries, maps, tables = trained.shards, {}, {}, pd.DataFrame(), {}
    for split in shards.splits:
        limit = TRAIN_IMAGES if split == "train" else None
        forced = _on_references(trained, split, limit)
        written = _write(trained, split, limit)
        words = _score_words(written.words, shards.info)
        if split == "test":
            words = words.join(trained.rivals.score(partial(_ask, trained)), on=["id", "query"])
        quality = score_captions(written.captions, written.references)
        images = pd.DataFrame(quality).reset_index(names="id")
        own = words.assign(unmatched_rate=words["ft"].isna().astype(float))
        queries[split] = join([forced, own, images])
        metrics[split] = {
            name: float(queries[split][name].mean())
            for name in (*SHARED_METRICS, *OWN_METRICS)
            if name in queries[split]
        } | summarise_queries(words)
        if split == "test":
            maps, tables = _tables(trained, written, words)
    return RunScores(metrics, maps, tables | {Detail.QUERIES: of_every_split(queries)})


def _on_references(trained: TrainedModel[Info], split: str, limit: int | None) -> pd.DataFrame:
    """A row for each word of the references, under teacher forcing."""
    model, task, shards, *_ = trained
    linked, _, others = score_split(model, task, shards, split, keep=0, limit=limit)
    batches = in_order(shards, split, shards.size(split), limit)
    links = np.concatenate([rows["links"][rows["links"] >= 0] for rows in batches])
    constant = cast(CaptioningTask, task).constant_answer(linked["label"].to_numpy(), links)
    linked = linked.assign(
        unmatched_rate=linked["ft"].isna().astype(float), accuracy_constant=constant
    )
    linked = linked.drop(columns=[*SPARSITY])
    linked = linked.rename(columns={x: f"reference_{x}" for x in _OF_REFERENCES})
    return join([linked, others])


def _write(trained: TrainedModel[Info], split: str, limit: int | None) -> Written:
    model, task, shards, settings, *_ = trained
    written, parts = Written([], [], [], {}), defaultdict(list)
    for rows in in_order(shards, split, task.evaluation_batch_size, limit):
        batch = task.collate(split, rows)
        said = say(model, batch, shards.info, settings.beam, settings.max_words)
        maps = {"attention": said.output.attention, "evidence": said.evidence}
        if "masks" in rows:
            masks = torch.tensor(rows["masks"], device=said.links.device)
            maps["mask"] = batch.evidence._replace(maps=masks).evidence(said.links)
        for name, column in _linked_words(said, maps, rows, shards.info).items():
            parts[name].append(column + len(written.images) if name == "id" else column)
        written.images.extend(rows["id"].tolist())
        written.captions.extend(said.captions)
        written.references.extend(decode_words(row, shards.info.classes) for row in rows["words"])
    return written._replace(words={name: np.concatenate(x) for name, x in parts.items()})


def _ask(trained: TrainedModel[Info], rows: Columns) -> Replies:
    """The untrained model reads the same caption, and the answer is the word that was said."""
    model, task, shards, settings, *_ = trained
    batch = task.collate("test", rows)
    said = say(model, batch, shards.info, settings.beam, settings.max_words)

    def logits(override: torch.Tensor | None) -> torch.Tensor:
        return (said.output if override is None else model.decode(said.seen, override)).prediction

    inputs = batch.inputs._replace(words=said.words)
    evidence, linked = said.evidence.cpu().numpy(), (said.links >= 0).cpu().numpy()
    return Replies(inputs, said.output, evidence, linked, ClassAnswers(logits, said.words))


def _linked_words(said: Said, maps: dict[str, torch.Tensor], rows: Columns, info: Info) -> Columns:
    linked = said.links >= 0
    columns = {"prediction": said.words, "concept": said.links, **maps}
    words = {name: x[linked].cpu().numpy() for name, x in columns.items()}
    words["id"], words["query"] = linked.nonzero().cpu().numpy().T
    if "boxes" in rows:  # a word takes the category and the size of its largest box
        areas = rows["boxes"][words["id"], :, 2:].prod(-1)
        categories = rows["categories"][words["id"]]
        for area, own, concept in zip(areas, categories, words["concept"], strict=True):
            area[~linked_boxes(own, concept, info)] = -1
        found, largest = areas.max(-1) >= 0, areas.argmax(-1)
        words["size"] = np.where(found, areas.max(-1), np.nan)
        words["category"] = np.where(found, categories[np.arange(len(areas)), largest], -1)
    return words


def _score_words(words: Columns, info: Info) -> pd.DataFrame:
    attention, evidence = words["attention"], words["evidence"]
    flat, centre = np.ones_like(attention), np.broadcast_to(info.centre_prior, attention.shape)
    baselines = {
        "flat": score_queries(flat, evidence),
        "centre": score_queries(centre, evidence),
        "other": score_borrowed(attention, evidence, words["id"], words["concept"]),
        "top20": score_top(attention, evidence),
        "random20": score_top(flat, evidence),
    }
    scores = {name: words[name] for name in ("id", "query", "size") if name in words}
    scores["word"] = np.array(info.classes, object)[words["prediction"]]
    scores |= score_queries(attention, evidence)
    scores |= {f"{name}_{x}": baselines[name][x] for name in BASELINES for x in COMPARED}
    if "mask" in words:
        scores["category"] = np.array([*info.categories, None], object)[words["category"]]
        on_masks = score_queries(attention, np.nan_to_num(words["mask"]))
        scores |= {f"mask_{metric}": on_masks[metric] for metric in LOCALISATION}
    return pd.DataFrame(scores)


def _tables(
    trained: TrainedModel[Info], written: Written, words: pd.DataFrame
) -> tuple[pd.DataFrame, Tables]:
    maps = words[["id", "query", "word"]].assign(
        grid=pd.Series([trained.task.grid] * len(words), dtype=object),
        attention=list(written.words["attention"]),
        evidence=list(written.words["evidence"]),
        prediction=written.words["prediction"],
    )
    maps = maps.loc[maps["id"] < trained.kept]
    captions = pd.DataFrame({"image": written.images, "caption": map(" ".join, written.captions)})
    tables: Tables = {
        Detail.WORDS: words,
        Detail.CAPTIONS: captions.reset_index(names="id"),
        Detail.GALLERY: word_gallery(maps, written.captions, trained.shards),
        Detail.STRIPS: strips(trained),
    }
    return maps, tables


def conclude(runs: pd.DataFrame, tables: Tables, shards: Shards[Info]) -> dict[str, Any]:
    batches = in_order(shards, "test", shards.size("test"))
    references = [
        decode_words(row, shards.info.classes) for rows in batches for row in rows["words"]
    ]
    return {"constant": score_constant_caption(references)}


SCORING = Scoring(
    draw=draw,
    salience=OF_PICTURES,
    measure=measure,
    metrics=OWN_METRICS,
    conclude=conclude,
    answer=answer,
)
