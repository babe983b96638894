"""A picture's annotations as a row of arrays.

    words      [T]         its captions end to end, each closed by END, as places in the lexicon
    links      [T]         the concept of the phrase that starts at each word, or -1
    concepts   [P]         the concepts that the picture holds, then -1
    evidence   [P, cells]  the share of each cell under the union of a concept's boxes
    id         []          the data's own, as text

Test rows also have `masks`, which is like `evidence` but NaN unless each of the concept's objects
has a mask, and `boxes` [O, 4], `categories` [O] and `size_wh` for drawing.
"""

import numpy as np

from .....models.shared.words import PAD
from ....datasets.coco.annotations import Corpus, Picture
from ....datasets.coco.masks import read_mask
from ....datasets.evidence import evidence_from_boxes, evidence_from_mask
from ....datasets.shard_writer import pad
from ....datasets.shards import Columns
from ....datasets.text import Lexicon, Phrases
from .words import Links


class RowMaker:
    def __init__(
        self,
        splits: dict[str, list[Picture]],
        corpus: Corpus,
        links: Links,
        grid: tuple[int, int],
        min_count: int,
    ) -> None:
        self.faults, self.grid, self.phrases = corpus.faults, grid, Phrases(links.phrases)
        self.categories = {name: number for number, name in enumerate(corpus.categories)}
        self.concepts = [{corpus.categories[x] for x in concept} for concept in links.concepts]
        pictures = [picture for split in splits.values() for picture in split]
        training = (words for x in splits["train"] for words in x.captions)
        self.lexicon = Lexicon(
            training, (words for x in pictures for words in x.captions), min_count
        )
        self.most_words = max(sum(len(words) + 1 for words in x.captions) for x in pictures)
        self.most_concepts = max(1, *(len(self._held(x)) for x in pictures))
        self.most_things = max(1, *(len(x.things) for x in splits["test"]))
        self.longest_id = max(len(x.id) for x in pictures)

    def row(self, picture: Picture, for_test: bool) -> Columns:
        words = [x for caption in picture.captions for x in self.lexicon.encode(caption)]
        links = [x for caption in picture.captions for x in (*self.phrases.link(caption), -1)]
        held = self._held(picture)
        boxes = np.array([thing.box_xywh for thing in picture.things]).reshape(-1, 4)
        evidence = [evidence_from_boxes(boxes[own], (1, 1), self.grid) for own in held.values()]
        row = {
            "id": np.array(picture.id, f"U{self.longest_id}"),
            "words": pad(words, (self.most_words,), PAD, np.int32),
            "links": pad(links, (self.most_words,), -1, np.int32),
            "concepts": pad([*held], (self.most_concepts,), -1, np.int32),
            "evidence": self._per_concept(evidence),
        }
        if not for_test:
            return row
        categories = [self.categories[thing.category] for thing in picture.things]
        return row | {
            "masks": self._per_concept(self._from_masks(picture, held)),
            "boxes": pad(boxes, (self.most_things, 4), 0, np.float32),
            "categories": pad(categories, (self.most_things,), -1, np.int32),
            "size_wh": np.array(picture.size_wh),
        }

    def names_a_thing(self, picture: Picture) -> bool:
        held = self._held(picture)
        return any(x in held for caption in picture.captions for x in self.phrases.link(caption))

    def _held(self, picture: Picture) -> dict[int, list[int]]:
        """Each concept in the picture, with the places of its objects."""
        present = {thing.category for thing in picture.things}
        return {
            concept: [n for n, thing in enumerate(picture.things) if thing.category in names]
            for concept, names in enumerate(self.concepts)
            if not present.isdisjoint(names)
        }

    def _from_masks(self, picture: Picture, held: dict[int, list[int]]) -> list[np.ndarray]:
        unions, lacking = {}, set()
        for thing in picture.things:
            if (mask := read_mask(thing.segmentation, picture.size_wh, self.faults)) is None:
                lacking.add(thing.category)
            else:
                unions[thing.category] = mask | unions.get(thing.category, False)
        evidence = []
        for names in (self.concepts[concept] for concept in held):
            if names & lacking:
                evidence.append(np.full(self.grid, np.nan).ravel())
            else:
                union = np.logical_or.reduce([unions[name] for name in names & {*unions}])
                evidence.append(evidence_from_mask(union, self.grid))
        return evidence

    def _per_concept(self, maps: list[np.ndarray]) -> np.ndarray:
        return pad(maps, (self.most_concepts, self.grid[0] * self.grid[1]), 0, np.float32)
