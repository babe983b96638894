"""Tiny sets in the pooling study's layouts. Each 64×32 picture has its colour in the box BOX."""

import io
import json

import numpy as np
from PIL import Image
from scipy.io import savemat

BOX, CORNERS = (32, 0, 32, 16), (33, 1, 64, 16)  # the top right quarter, and counted from 1
COLOURS = {"red": (255, 0, 0), "blue": (0, 0, 255)}
PHOTOS = [(key, [*COLOURS][key % 2], key > 8) for key in range(1, 13)]  # and whether it is a test


def photo(key, colour, banner=0):
    pixels = np.random.default_rng(key).integers(30, size=(32 + banner, 64, 3), dtype=np.uint8)
    pixels[:16, 32:], pixels[32:] = COLOURS[colour], 255
    Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def lines(rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows).encode()


def cub():
    ids = {"red": 7, "blue": 40}
    files = {f"images/{c}/{k}.jpg": photo(k, c) for k, c, _ in PHOTOS} | {
        "images.txt": lines((k, f"{c}/{k}.jpg") for k, c, _ in PHOTOS),
        "classes.txt": lines((x, c) for c, x in ids.items()),
        "image_class_labels.txt": lines((k, ids[c]) for k, c, _ in PHOTOS[::-1]),
        "train_test_split.txt": lines((k, int(not test)) for k, _, test in PHOTOS),
        "bounding_boxes.txt": lines((k, *BOX) for k, *_ in PHOTOS),
        "parts/parts.txt": b"1 beak\n2 left leg\n3 tail\n",
        "parts/part_locs.txt": lines(
            (k, *x) for k, *_ in PHOTOS for x in ((1, 40, 12, 1), (2, 0, 0, 0), (3, 64, 32, 1))
        ),
    }
    return {f"CUB_200_2011/{name}": content for name, content in files.items()}


def matlab(**variables):
    savemat(stream := io.BytesIO(), variables)
    return stream.getvalue()


def cars():
    files = {"devkit/cars_meta.mat": matlab(class_names=np.array([[*COLOURS]], object))}
    fields = [(x, object) for x in ("bbox_x1", "bbox_y1", "bbox_x2", "bbox_y2", "class", "fname")]
    for split, name in (
        ("train", "devkit/cars_train_annos"),
        ("test", "cars_test_annos_withlabels"),
    ):
        own = [*enumerate((x for x in PHOTOS if x[2] == (split == "test")), start=1)]
        rows = [(*np.uint8(CORNERS), 1 + k % 2, f"{n:05}.jpg") for n, (k, *_) in own]
        files[f"{name}.mat"] = matlab(annotations=np.array([rows], fields))
        files |= {f"cars_{split}/{n:05}.jpg": photo(k, c) for n, (k, c, _) in own}
    return files


def aircraft():
    files = {f"images/{k:07}.jpg": photo(k, c, banner=20) for k, c, _ in PHOTOS} | {
        "images_box.txt": lines((f"{k:07}", *CORNERS) for k, *_ in PHOTOS),
        "images_variant_trainval.txt": lines((f"{k:07}", c) for k, c, x in PHOTOS if not x),
        "images_variant_test.txt": lines((f"{k:07}", c) for k, c, x in PHOTOS if x),
    }
    return {f"fgvc-aircraft-2013b/data/{name}": content for name, content in files.items()}


def indoor():
    return {f"Images/{c}/{(k + 1) // 2}.jpg": photo(k, c) for k, c, _ in PHOTOS} | {
        f"{name}Images.txt": lines([f"{c}/{(k + 1) // 2}.jpg"] for k, c, x in PHOTOS if x == test)
        for name, test in (("Train", False), ("Test", True))
    }


def folder():
    files = {f"{'test' if x else 'train'}/{c}/{k}.png": photo(k, c) for k, c, x in PHOTOS}
    return files | {"boxes.json": json.dumps(dict.fromkeys(files, BOX)).encode()}


LAYOUTS = {x.__name__: x for x in (cub, cars, aircraft, indoor, folder)}
