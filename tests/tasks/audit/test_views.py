import io
import json

import numpy as np
import pytest
import timm
import transformers
from PIL import Image
from torchvision.transforms.functional import to_tensor

from photo_files import COLOURS, PHOTOS, cub, folder, photo
from sdc.tasks.audit.views import Framing, Views, choose_others
from sdc.tasks.core.errors import InputError
from sdc.tasks.datasets import marked_pictures
from sdc.tasks.datasets.marked_pictures import cut, open_folders, readable
from sdc.tasks.datasets.picture_rows import in_memory
from support import Notes, write_files

QUARTER = np.kron([[0, 1], [0, 0]], np.ones((16, 32)))  # where `photo` has its colour
BREEDS = {"red": "shiba_inu", "blue": "Russian_Blue"}


def png(mask):
    Image.fromarray(mask.astype(np.uint8)).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def pets():
    names = {k: f"{BREEDS[c]}_{k}" for k, c, _ in PHOTOS}
    files = {f"images/{names[k]}.jpg": photo(k, c) for k, c, _ in PHOTOS}
    files |= {f"annotations/trimaps/{x}.png": png(2 - QUARTER) for x in names.values()}
    files[f"annotations/trimaps/{names[2]}.png"] = png(np.vstack([2 - QUARTER[1:], [3] * 64]))
    listed = "".join(f"{names[k]} 1 1 1\n" for k, _, test in PHOTOS if test)
    return files | {"annotations/test.txt": listed.encode(), "annotations/xmls/a.xml": b"<a/>"}


def voc():
    thing = "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}"
    thing += "</ymax></bndbox></object>"
    xml = "<annotation><size><width>64</width><height>32</height></size>{}{}</annotation>"
    files = {f"VOC2012/JPEGImages/{k}.jpg": photo(k, c) for k, c, _ in PHOTOS}
    files |= {f"VOC2012/SegmentationClass/{k}.png": png(QUARTER) for k, *_ in PHOTOS[:3]}
    for key, colour, _ in PHOTOS:
        things = thing.format("fly", 1, 1, 4, 4), thing.format(colour, 33, 1, 64, 16)
        files[f"VOC2012/Annotations/{key}.xml"] = xml.format(*things).encode()
    return files | {"VOC2012/ImageSets/Main/val.txt": b"9\n10\n11\n12\n"}


def coco():
    files = {f"{'val' if x else 'train'}2017/{k}.jpg": photo(k, c) for k, c, x in PHOTOS}
    for split, own in (("train", PHOTOS[:8]), ("val", PHOTOS[8:])):
        document = {
            "images": [{"id": k, "file_name": f"{k}.jpg"} for k, *_ in own],
            "categories": [{"id": x, "name": x} for x in (*COLOURS, "fly")],
            "annotations": [
                {"image_id": key, "category_id": kind, "bbox": box}
                for key, colour, _ in own
                for kind, box in (("fly", [0, 0, 4, 4]), (colour, [32, 0, 32, 16]))
            ],
        }
        files[f"annotations/instances_{split}2017.json"] = json.dumps(document).encode()
    return files


def with_masks():
    files = {f"Images/{c}/{k}.PNG": photo(k, c) for k, c, _ in PHOTOS}
    return files | {f"Masks/{k}_mask.png": png(255 * QUARTER[::2, ::2]) for k, *_ in PHOTOS}


def yolo():
    files = {f"images/{c}/{k}.png": photo(k, c) for k, c, _ in PHOTOS}
    return files | {f"labels/{c}/{k}.txt": b"0 .75 .25 .5 .5" for k, c, _ in PHOTOS}


def opened(root, files, by_tile=False):
    write_files(root, files)
    return open_folders([root], None, (), by_tile)


@pytest.mark.parametrize(
    ("layout", "count"),
    [(pets, 4), (voc, 4), (coco, 4), (cub, 4), (folder, 12), (with_masks, 12), (yolo, 12)],
)
def test_each_layout_gives_its_test_pictures_with_their_evidence(tmp_path, layout, count):
    pictures = opened(tmp_path, layout())
    assert len(pictures.names) == count
    for example, label in enumerate(pictures.labels):
        picture, mask = pictures.read(example)
        assert mask == pytest.approx(QUARTER)
        assert (
            picture[mask > 0.5] == COLOURS[{x: k for k, x in BREEDS.items()}.get(label, label)]
        ).all()


def test_only_a_mosaic_needs_no_masks(tmp_path):
    files = {f"{c}/{k}.png": photo(k, c) for k, c, _ in PHOTOS}
    assert {*opened(tmp_path, files, by_tile=True).labels} == {*COLOURS}
    with pytest.raises(InputError, match="has no evidence"):
        opened(tmp_path, files)


def test_one_bad_record_is_left_out_and_many_stop_the_audit(tmp_path):
    files = with_masks() | {"Images/blue/1.PNG": photo(1, "blue")[:99]}
    pictures = readable(opened(tmp_path, files), Notes().progress)
    assert len(pictures.names) == 11
    assert "1.PNG" in " ".join(pictures.notes)
    with pytest.raises(InputError, match="on its side"):
        readable(opened(tmp_path, {"Masks/2_mask.png": png(255 * QUARTER.T)}), Notes().progress)


def test_a_mask_that_fits_two_pictures_is_refused(tmp_path):
    files = {f"{split}/a/{k}.png": photo(k, "red") for split in ("train", "test") for k in (1, 2)}
    with pytest.raises(InputError, match="name one example"):
        opened(tmp_path, files | {f"masks/a/{k}.png": png(QUARTER) for k in (1, 2)})


def test_a_cut_keeps_each_classs_share():
    rows = [(np.zeros((2, 2, 3), np.uint8), np.ones((2, 2)), x) for x in "a" * 30 + "b" * 10]
    assert sorted(cut(in_memory(rows), 8).labels) == [*"aaaaaabb"]


def test_a_drawn_shape_is_its_own_evidence():
    picture, mask = marked_pictures.drawn_shapes().read(3)
    assert mask.max() == 1
    assert (picture[mask == 0] == picture[0, 0]).all()
    assert (picture[mask == 1] != picture[0, 0]).any(-1).all()


def by_processor(processor):
    return lambda x: processor(x, return_tensors="pt")["pixel_values"][0]


TRANSFORMS = {
    "timm crop": lambda: timm.data.create_transform(32, crop_pct=0.8),
    "timm border": lambda: timm.data.create_transform(32, crop_pct=1, crop_mode="border"),
    "squash": lambda: by_processor(transformers.ViTImageProcessor(size=32)),
    "CLIP": lambda: by_processor(transformers.CLIPImageProcessor(size=40, crop_size=32)),
}


@pytest.mark.parametrize("kind", ["whole", "corner"])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_evidence_follows_the_models_resize_and_crop(name, kind):
    """In a wide picture, off the centre. The object is the picture's only green."""
    mask = np.zeros((100, 300))
    mask[20:55, 95:140] = 1
    picture = (mask[..., None] * [0, 255, 0]).astype(np.uint8)
    framing = Framing(TRANSFORMS[name](), picture)
    views = Views(kind, in_memory([(picture, mask)] * 8), framing)
    lit = framing.pixels(np.full_like(picture, 255))[1].max()
    for pixels, evidence in map(views.__getitem__, range(8)):
        dark = pixels[1].min()
        green = ((pixels[1] - dark) / (lit - dark)).numpy()
        inside = (pixels[0] == pixels[0].min()).numpy()  # and not on a border
        assert evidence == pytest.approx(green * inside, abs=0.01)
    assert len({views[x].evidence.tobytes() for x in range(8)}) > (kind == "corner")


def test_a_mosaic_has_the_picture_once_among_other_classes():
    labels, tops = np.arange(12) % 3, np.arange(12) // 6
    rows = [(np.full((9, 5, 3), n, np.uint8), np.zeros((9, 5))) for n in range(12)]
    framing = Framing(lambda x: 255 * to_tensor(x.resize((8, 4), Image.NEAREST)), rows[0][0])
    views = Views("mosaic", in_memory(rows), framing, choose_others([labels, tops], "x"))
    for example in range(12):
        pixels, evidence = views[example]
        shown = pixels[0].round().int().numpy()
        assert evidence.mean() == 0.25
        assert ((shown == example) == evidence).all()
        others = shown[evidence == 0]
        assert ((labels[others] != labels[example]) & (tops[others] != tops[example])).all()
    assert len({views[x].evidence.tobytes() for x in range(12)}) == 4
    with pytest.raises(InputError, match="needs pictures of other classes"):
        choose_others([labels, np.zeros(12)], "x")
