"""A tiny data set in COCO's format, to alter and shard."""

import io
import json

import numpy as np
from PIL import Image

from sdc.tasks.params.schema import parse_params
from support import make_shards, random_pictures, write_files

WIDTH, HEIGHT = 40, 20
CATEGORIES = {1: "person", 17: "cat", 18: "dog", 58: "hot dog"}


def picture(seed, size_wh=(WIDTH, HEIGHT)):
    [pixels] = random_pictures(1, seed, (*size_wh[::-1], 3))
    Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


class Coco:
    """Every image has a dog at the top right, and says so. The test images are 100 to 102."""

    def __init__(self):
        self.images, self.captions, self.instances, self.pictures = {}, {}, {}, {}
        for split, ids in (("train", range(10)), ("val", range(100, 103))):
            size = {"width": WIDTH, "height": HEIGHT}
            self.images[split] = [{"id": x, "file_name": f"{x}.png", **size} for x in ids]
            self.captions[split] = [{"image_id": x, "caption": "A dog."} for x in ids]
            self.instances[split] = [self.thing(x, 18, [20, 0, 20, 10]) for x in ids]
            self.pictures |= {f"{split}2017/{x}.png": picture(x) for x in ids}

    @staticmethod
    def thing(image, category, box, **more):
        return {"image_id": image, "category_id": category, "bbox": box, **more}

    def files(self):
        files = dict(self.pictures)
        categories = [{"id": x, "name": name} for x, name in CATEGORIES.items()]
        for split, images in self.images.items():
            for kind in ("captions", "instances"):
                annotations = getattr(self, kind)[split]
                document = {"images": images, "categories": categories, "annotations": annotations}
                files[f"annotations/{kind}_{split}2017.json"] = json.dumps(document).encode()
        return files


def coco_experiment(data=(), score=(), **train):
    block = {
        "study": "captioning",
        "data": {"path": "own", "backbone": None, "image_size": 16, "min_count": 1, **dict(data)},
        "train": {"variants": ["SM"], "epochs": 1, **train},
        "score": dict(score),
    }
    return parse_params({"sources": {}, "experiments": {"x": block}}).experiments["x"]


def shard_files(root, files, **data):
    """By default on a grid of 2×2 cells."""
    write_files(root / "own", files)
    return make_shards(root, coco_experiment(data))


def evidence_by_word(shards, image, column="evidence"):
    """For a test image: each linked word, with its map, or with None if the picture lacks it."""
    rows = shards.columns("test")
    [row] = np.flatnonzero(rows["id"] == str(image))
    maps = dict(zip(rows["concepts"][row], rows[column][row].tolist(), strict=True))
    words = zip(rows["words"][row], rows["links"][row], strict=True)
    return {shards.info.classes[word]: maps.get(link) for word, link in words if link >= 0}
