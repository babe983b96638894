"""A language model and its examples, as the subject of an audit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from ..core.errors import InputError
from ..datasets.evidence import evidence_from_mask
from ..datasets.maps.examples import Examples, Words
from ..datasets.maps.masks import Marked
from ..datasets.marked_texts import LeftOut, MarkedTexts, Text, Unusable
from ..metrics.map_sets import Progress
from ..metrics.salience import of_words
from .batch import OWN_TOP
from .checks import check_passes, check_probe, choose_maps
from .model import Model
from .prompter import Prompter
from .prompts import Prompt
from .sequences import Reader
from .settings import ATTENTION, ATTRIBUTIONS, OWN, ROLLED, Options
from .subject import Subject

ROLLED_UP_TO = 512  # tokens; a rollout needs each layer's whole matrix
QUERIES = {
    "first": "the first token",
    "last": "the prompt's last token",
    "all": "every token, averaged",
    "question": "the question's tokens, averaged",
}


def text_subject(model: Model, given: MarkedTexts, options: Options, progress: Progress) -> Subject:
    prompter = Prompter(model)
    kept, prompts = _as_prompts(prompter, given, progress)
    texts, lengths = kept.texts, np.array([len(x.segments) for x in prompts])
    if kept.groups.max() == 0:
        cause = "all its examples share one text or group, so none is left to test a chosen head on"
        raise InputError(f"{kept.place}: {cause}.")
    lacking = dict.fromkeys(ATTRIBUTIONS, "that is for pictures")
    if model.kind == "encoder-decoder":
        lacking |= dict.fromkeys(ROLLED, "only its cross-attention is read")
    elif lengths.max() > ROLLED_UP_TO:
        lacking |= dict.fromkeys(ROLLED, f"that is for prompts of up to {ROLLED_UP_TO} tokens")
    names = choose_maps(model, options.maps, OWN if ROLLED[0] in lacking else ATTENTION, lacking)
    shortest = np.unique(lengths, return_index=True)[1][:2]  # of two lengths, so one is padded
    reader = examine(model, prompts[shortest[-1]], prompts[shortest[0]])
    if model.kind == "encoder" and model.has_head:
        labels = ["" if x.label is None else x.label for x in texts]
        known = model.find_classes(labels, len(model.classes), kept.place)
        wanted = (known.get(label, OWN_TOP) for label in labels)
        prompts = [replace(x, wanted=(y,)) for x, y in zip(prompts, wanted, strict=True)]

    def spell(example: int, said: list[int]) -> str:
        if model.kind == "encoder":
            return model.classes[said[0]]
        if model.kind == "span":
            said = prompts[example].tokens["input_ids"][said[0] : said[-1] + 1].tolist()
        return model.processor.decode(said).strip()

    notes = [*kept.notes, *_notes(prompter, reader, texts, prompts)]
    measure = "logit" if model.kind in ("encoder", "span") else "log-probability"
    return Subject(
        model=model,
        heads=reader.every_head,
        maps=names,
        examples=replace(_as_examples(kept, prompts), notes=notes),
        batches=partial(reader.batches, prompts),
        grid=lambda example: (1, len(prompts[example].evidence)),
        lengths=lengths,
        answered=np.array([x.wanted[0] != OWN_TOP for x in prompts]),
        spell=spell,
        about={
            "data": kept.place,
            "view": None,
            "measure": "logit difference" if prompts[0].foil >= 0 else measure,
        },
    )


def examine(model: Model, longer: Prompt, shorter: Prompt) -> Reader:
    reader = Reader.of(model, shorter)
    pair, second = (
        reader.collate(x, range(len(x))).to(model.device) for x in ([longer, shorter], [shorter])
    )
    check_passes(model, pair, second, "a padded batch")
    check_probe(model, pair, second)
    return reader


def _as_prompts(
    prompter: Prompter, given: MarkedTexts, progress: Progress
) -> tuple[MarkedTexts, list[Prompt]]:
    texts, prompts, left_out = [], [], LeftOut()
    for number, text in enumerate(given.texts):
        question = text.question or given.instruction
        if question and prompter.kind not in ("encoder", "span"):  # it says the label
            label = text.label if isinstance(text.label, str) else None
            text = replace(text, question=question, answer=text.answer or label)
        try:
            prompts.append(prompter.prompt(text, seed=number))
            texts.append(text)
        except Unusable as cause:
            left_out[str(cause)].append(text.name)
        progress("reading", number + 1, len(given.texts))
    return replace(given, texts=texts, notes=[*given.notes, *left_out.notes()]), prompts


def _as_examples(kept: MarkedTexts, prompts: Sequence[Prompt]) -> Examples:
    texts = kept.texts

    def pieces(example: int) -> list[str]:
        return [texts[example].text[x:y] for x, y in pairwise(prompts[example].edges)]

    def evidence(example: int) -> Marked:
        shares = prompts[example].evidence[None]
        return Marked(shares.shape, partial(evidence_from_mask, shares))

    def foil(example: int) -> np.ndarray:
        starts, numbers = prompts[example].edges[:-1], np.zeros(len(prompts[example].evidence), int)
        for number, spans in enumerate(texts[example].foil_spans, 1):
            for start, end in spans:
                numbers[(start <= starts) & (starts < end)] = number
        return numbers

    once = np.unique(kept.groups, return_index=True)[1]
    counts = Counter(word.strip().lower() for x in once for word in pieces(x))
    columns = {key: [x.columns[key] for x in texts] for key in texts[0].columns}
    if any(x.label is not None for x in texts):
        columns["label"] = ["" if x.label is None else str(x.label) for x in texts]
    return Examples(
        names=[x.name for x in texts],
        maps={},
        evidence=evidence,
        groups=kept.groups,
        words=lambda example: Words(pieces(example), texts[example].question),
        salience=lambda example: of_words(pieces(example), counts),
        foil=foil if any(x.foil_spans for x in texts) else None,
        columns=columns,
    )


def _notes(
    prompter: Prompter, reader: Reader, texts: Sequence[Text], prompts: Sequence[Prompt]
) -> Iterator[str]:
    query = QUERIES[reader.reads_of(prompts[0])]
    if prompter.kind == "encoder-decoder":
        query = "the decoder's, as it starts the answer, in its cross-attention"
    yield (
        "The segments are the text's words, and not the question, special tokens or a causal "
        f"model's first token. The query is {query}."
    )
    if chats := sum(map(prompter.chats, texts)):
        yield f"{chats:,} prompt(s) are in the model's chat template."
    if cut := sum(x.is_cut for x in prompts):
        yield f"{cut:,} text(s) are cut to {prompter.window:,} tokens that hold the evidence."
    own = np.concatenate([x.tokens["input_ids"][x.segments >= 0] for x in prompts])
    if (unknown := np.mean(own == prompter.tokenizer.unk_token_id)) > 0.001:
        yield f"The model does not know {unknown:.1%} of the texts' tokens."
