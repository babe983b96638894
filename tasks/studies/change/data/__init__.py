"""Write a row for each pair.

    features        [2, ...]     before and after: the backbone's grid, or else the pixels
    pixels          [2, ...]     for fine-tuning, with the weights in the table `backbone`
    words           [C, T]       its captions, each closed by END, then rows of PAD
    kinds           [6]          how often each kind of change occurs, or all -1 if that is unknown
    objects         [O]          those that changed, then -1
    located         []           whether `evidence` is known
    evidence        [2, cells]   the share of each cell under the boxes of what changed
    size            []           the side of the smallest change, in cells
    decoy           []           an object that did not change, or -1
    decoy_evidence  [2, cells]
    id              []           the data's own, as text

Test rows also keep small `pictures`, the number of their `scene`, and where there are several
changes the `first_evidence`.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from .....models.shared.words import PAD
from ....core.counts import counted
from ....datasets.boxes import Faults
from ....datasets.evidence import evidence_from_boxes
from ....datasets.features import Features, shrink
from ....datasets.shard_writer import ShardJob, pad
from ....datasets.shards import Columns
from ....datasets.text import Lexicon, Phrases, tokenise
from ..settings import Data, Info
from .benchmarks import read_clevr_change, read_spot_the_diff
from .drawn import read_drawn
from .kinds import KIND_PHRASES, KINDS
from .own import read_own
from .painted import read_painted
from .pair import NO_BOXES, Boxes, Pair, View

CHUNK = 32  # pairs at a time
READERS = {
    "pairs": read_own,
    "drawn": lambda path, settings, _: read_drawn(path, settings),
    "coco": read_painted,
    "clevr-change": read_clevr_change,
    "spot-the-diff": read_spot_the_diff,
}


def write_shards(settings: Data, job: ShardJob) -> Info:
    faults: Faults = Counter()
    scenes = READERS[settings.format](job.path, settings, faults)
    splits = {split: [pair for scene in own for pair in scene] for split, own in scenes.items()}
    features, located = Features(settings, job, 2 * sum(map(len, splits.values()))), Counter()
    maker = _RowMaker(splits, features.grid, settings.min_count)
    test_scenes = np.repeat(np.arange(len(scenes["test"])), [*map(len, scenes["test"])])

    def chunks(split: str) -> Iterator[Columns]:
        for start in range(0, len(splits[split]), CHUNK):
            pairs = splits[split][start : start + CHUNK]
            views = [pair.view(settings.image_size) for pair in pairs]
            rows = [*map(maker.row, pairs, views)]
            columns = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
            pixels = np.array([x.pixels for x in views])
            columns["features"] = features(pixels, split == "train")
            if settings.fine_tune:
                columns["pixels"] = pixels
            if split == "test":
                columns["pictures"] = np.array([[*map(shrink, x.pixels)] for x in views])
                columns["first_evidence"] = np.array([maker.cover(x.first_boxes) for x in views])
                columns["scene"] = test_scenes[start : start + CHUNK]
            located[split] += int(columns["evidence"].any((1, 2)).sum())
            job.display.progress(f"{split} pairs", start + len(pairs), len(splits[split]))
            yield columns

    for split in splits:
        job.writer.write_split(split, chunks(split))
    faults["caption[s] in which our phrases do not find the pair's kinds"] = maker.misread
    return Info(
        **maker.lexicon.describe(),
        **features.describe(),
        backbone=features.keep_backbone(job.writer) if settings.fine_tune else None,
        max_words=maker.max_words,
        kinds=KINDS,
        kind_phrases=KIND_PHRASES,
        objects=[*maker.objects],
        boxed_pairs=located,
        notes=[f"{counted(count, fault)}." for fault, count in faults.items() if count],
    )


class _RowMaker:
    def __init__(
        self, splits: dict[str, list[Pair]], grid: tuple[int, int], min_count: int
    ) -> None:
        pairs = [pair for own in splits.values() for pair in own]
        training = (words for x in splits["train"] for words in x.captions)
        self.lexicon = Lexicon(training, (words for x in pairs for words in x.captions), min_count)
        names = {_plain(name) for x in pairs for name in (*x.objects, x.decoy) if name}
        self.grid, self.objects = grid, {name: n for n, name in enumerate(sorted(names))}
        self.max_words = max(len(words) for x in pairs for words in x.captions)
        self.most_captions = max(len(x.captions) for x in pairs)
        self.most_objects = max(1, *(len(x.objects) for x in pairs))
        self.longest_id = max(len(x.id) for x in pairs)
        self.phrases, self.misread = Phrases(KIND_PHRASES), 0

    def row(self, pair: Pair, view: View) -> Columns:
        shape = self.most_captions, self.max_words + 1
        words = [pad(self.lexicon.encode(x), shape[1:], PAD, np.int32) for x in pair.captions]
        kinds = [pair.kinds.count(kind) if pair.kinds else -1 for kind in KINDS]
        if pair.kinds:
            named = (
                [self.phrases.link(x).count(n) for n in range(len(KINDS))] for x in pair.captions
            )
            self.misread += sum(counts != kinds for counts in named)
        objects = [self.objects[_plain(name)] for name in pair.objects]
        boxes = view.boxes or NO_BOXES
        cells = np.concatenate(boxes)[:, 2:].prod(-1) * np.prod(self.grid)
        return {
            "id": np.array(pair.id, f"U{self.longest_id}"),
            "words": pad(words, shape, PAD, np.int32),
            "kinds": np.array(kinds, np.int32),
            "objects": pad(objects, (self.most_objects,), -1, np.int32),
            "located": np.array(view.boxes is not None),
            "evidence": self.cover(boxes),
            "size": np.array(np.sqrt(cells.min()) if len(cells) else np.nan, np.float32),
            "decoy": np.array(self.objects[_plain(pair.decoy)] if pair.decoy else -1, np.int32),
            "decoy_evidence": self.cover(view.decoy_boxes),
        }

    def cover(self, boxes: Boxes) -> np.ndarray:
        empty = np.zeros(self.grid).ravel()
        maps = [evidence_from_boxes(x, (1, 1), self.grid) if len(x) else empty for x in boxes]
        return np.array(maps, np.float32)


def _plain(name: str) -> str:
    return " ".join(tokenise(name))
