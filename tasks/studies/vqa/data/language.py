"""Questions as tokens with dependency arcs, and words as vectors."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .....models.shared.words import RESERVED
from ....core.errors import InputError
from .records import Question

MAX_LINE = 2**20  # bytes, in a file of vectors


class Parse(NamedTuple):
    tokens: Sequence[str]
    heads: Sequence[int]  # of each token; a root is its own


def parse(questions: Sequence[Question], parser: str | None) -> Iterator[Parse]:
    """Without a parser, a generator's own arcs serve, or else the tokens form a chain."""
    if parser:
        import spacy

        language = spacy.load(parser, exclude=["tagger", "attribute_ruler", "lemmatizer", "ner"])
        for document in language.pipe(" ".join(x.text.split()) for x in questions):
            yield Parse([x.lower_ for x in document], [x.head.i for x in document])
        return
    for question in questions:
        text = question.text.lower()
        tokens = text.split() if question.heads else re.findall(r"\w+|\S", text)
        yield Parse(tokens, question.heads or [0, *range(len(tokens) - 1)])


def read_vectors(file: Path, words: Sequence[str]) -> np.ndarray:
    """[words, width] from a GloVe text file, with NaN for a word that it lacks."""
    places, vectors = {word.encode(): n for n, word in enumerate(words) if n >= len(RESERVED)}, None
    with file.open("rb") as lines:
        for number, line in enumerate(iter(partial(lines.readline, MAX_LINE), b""), start=1):
            if len(line) == MAX_LINE:
                raise InputError(f"{file}, line {number}: over the limit of {MAX_LINE:,} bytes.")
            fields = line.removeprefix(b"\xef\xbb\xbf").split()
            if not fields or (vectors is None and len(fields) == 2 and b"".join(fields).isdigit()):
                continue  # word2vec's text format starts with two counts
            if vectors is None:
                vectors = np.full((len(words), len(fields) - 1), np.nan, np.float32)
            width = vectors.shape[1]
            word = b" ".join(fields[:-width])  # a few of GloVe's have spaces
            try:
                if not word or (word != fields[0] and _is_number(fields[-width - 1])):
                    raise ValueError
                if word in places:
                    vectors[places[word]] = np.asarray_chkfinite([*map(float, fields[-width:])])
            except ValueError as error:
                cause = f"expected a word and {width or 'its'} finite numbers, between spaces"
                raise InputError(f"{file}, line {number}: {cause}.") from error
    if vectors is None or np.isnan(vectors).all():
        raise InputError(f"{file}: has a vector for none of the data's words.")
    return vectors


def _is_number(field: bytes) -> bool:
    return bool(re.fullmatch(rb"-?\d+\.\d+(e-?\d+)?", field))
