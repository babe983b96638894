"""Tiny data sets of pairs, in each layout."""

import json

from coco_files import picture
from sdc.tasks.params.schema import parse_params
from support import make_shards, write_files


def as_files(documents, pictures):
    files = {name: json.dumps(document).encode() for name, document in documents.items()}
    return files | {name: picture(seed) for seed, name in enumerate(pictures)}


def own_pairs():
    """Four scenes of 40×20 pixels. In each a cup appears at the top right, or nothing changes."""
    change = {
        "captions": "A cup appeared.",
        "kinds": "add",
        "objects": "cup",
        "boxes_after": [[20, 0, 20, 10]],
    }
    same = {"captions": ["No change."], "kinds": ["none"]}
    return [
        {"before": f"{scene}.png", "after": f"{scene}{ending}.png", **more}
        for scene in range(4)
        for ending, more in (("a", change), ("b", same))
    ]


def own_files(pairs):
    return as_files(
        {"pairs.json": pairs}, [f"{n}{x}.png" for n in range(4) for x in ("", "a", "b")]
    )


def clevr_documents():
    names = [f"CLEVR_default_{n:06d}.png" for n in range(6)]
    return {
        "splits.json": {"train": [0, 1, 2, 3], "val": [4], "test": [5]},
        "type_mapping.json": {"color": [x[-10:] for x in names[:5]], "drop": [names[5][-10:]]},
        "change_captions.json": {
            x: ["the cube turned red", "the block became red"] for x in names[:5]
        }
        | {names[5]: ["the cube is no longer there"]},
        "no_change_captions.json": {x: ["the scene remains the same"] for x in names},
        "change_captions_with_bbox.json": {
            str(n): {"bbox_before": [20, 0, 20, 10], "bbox_after": []} for n in range(6)
        },
    }


def clevr_files(documents):
    folders = {"images": "default", "sc_images": "semantic", "nsc_images": "nonsemantic"}
    return as_files(
        documents, [f"{k}/CLEVR_{x}_{n:06d}.png" for k, x in folders.items() for n in range(6)]
    )


def change_experiment(data=(), score=(), **train):
    block = {
        "study": "change",
        "data": {"path": "own", "image_size": 16, **dict(data)},
        "train": {"variants": ["TAB"], "epochs": 1, "width": 8, **train},
        "score": dict(score),
    }
    return parse_params({"sources": {}, "experiments": {"x": block}}).experiments["x"]


def shard_pairs(root, files, **data):
    """By default on a grid of 2×2 cells."""
    write_files(root / "own", files)
    return make_shards(root, change_experiment(data))
