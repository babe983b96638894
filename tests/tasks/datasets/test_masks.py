"""One mask, however it was saved, gives the clean mask's scores or is refused by name."""

import io
from contextlib import ExitStack

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy import ndimage

from sdc.tasks.core.errors import InputError
from sdc.tasks.datasets.maps.examples import FileOptions, open_evidence

SIDE, GRID = 168, 7
FILTERS = {x.name: x for x in Image.Resampling} | {
    x: getattr(cv2, x) for x in ("INTER_LINEAR", "INTER_AREA", "INTER_CUBIC")
}


def random_mask(seed):
    random, image = np.random.default_rng(seed), Image.new("L", (SIDE, SIDE))
    for _ in range(random.integers(1, 3)):
        corner, sides = random.integers(5, 85, 2), random.integers(35, 80, 2)
        pen = ImageDraw.Draw(image)
        (pen.ellipse if random.integers(3) else pen.rectangle)([*corner, *(corner + sides)], 1)
    return np.asarray(image) > 0


def pooled(mask):
    return mask.reshape(GRID, SIDE // GRID, GRID, -1).mean((1, 3)).ravel()


def resized(pixels, side, name):
    if name.startswith("INTER"):
        return cv2.resize(pixels, (side, side), interpolation=FILTERS[name])
    return np.asarray(Image.fromarray(pixels).resize((side, side), FILTERS[name]))


def through_jpeg(grey):
    Image.fromarray(grey).save(file := io.BytesIO(), "JPEG", quality=85)
    return Image.open(file)


def tinted(grey, colour):
    return Image.fromarray(np.rint(grey[..., None] / 255 * colour).astype(np.uint8))


def stray(grey, value):
    grey = grey.copy()
    grey[1, 1] = value
    return Image.fromarray(grey)


def rounded(grey):
    """Half of the pixels that are half covered go each way, so that the object does not grow."""
    return (grey > np.where(np.indices(grey.shape).sum(0) % 2, 110, 145)).astype(np.uint8)


def cut_out(grey):
    photo = np.random.default_rng(0).integers(256, size=(*grey.shape, 3), dtype=np.uint8)
    return Image.fromarray(np.dstack([photo, grey]))


# Each takes the mask in 0 and 255, and gives the file's ending and what is saved.
EXACT = {
    "grey": lambda x: (".png", Image.fromarray(x)),
    "1 bit": lambda x: (".png", Image.fromarray(rounded(x) > 0)),
    "0 and 1": lambda x: (".png", Image.fromarray(rounded(x))),
    "16 bits": lambda x: (".png", Image.fromarray(x.astype(np.uint16) * 257)),
    "RGB": lambda x: (".bmp", Image.fromarray(x).convert("RGB")),
    "opaque RGBA": lambda x: (".png", Image.fromarray(x).convert("RGBA")),
    "GIF": lambda x: (".gif", Image.fromarray(x)),
    "float TIFF": lambda x: (".tif", Image.fromarray(x / np.float32(255))),
    "floats to 255": lambda x: (".npy", x.astype(np.float32)),
    "red": lambda x: (".png", tinted(x, (128, 0, 0))),
    "yellow": lambda x: (".png", tinted(x, (255, 230, 10))),
    "dim": lambda x: (".png", tinted(x, (100, 100, 100)).convert("L")),
    "cut-out": lambda x: (".png", cut_out(x)),
    "web palette": lambda x: (".png", Image.fromarray(x).convert("RGB").convert("P")),
    "stray 1": lambda x: (".png", stray(x, 1)),
    "stray grey": lambda x: (".png", stray(x, 128)),
    "stray white": lambda x: (".png", stray(rounded(x), 255)),
}
LOSSY = {
    "shrunk palette": lambda x: (".png", Image.fromarray(x).convert("RGB").quantize(16)),
    "shrunk red palette": lambda x: (".png", tinted(x, (200, 0, 0)).quantize(32)),
    "WebP": lambda x: (".webp", Image.fromarray(x)),
    "red WebP": lambda x: (".webp", tinted(x, (220, 20, 20))),
    "AVIF": lambda x: (".avif", Image.fromarray(x)),
    "JPEG, then PNG": lambda x: (".png", through_jpeg(x)),
    "label 15": lambda x: (".png", tinted(x, (15, 15, 15)).convert("L")),
}


def save(folder, name, suffix, content):
    file = folder / f"{name}{suffix}"
    np.save(file, content) if suffix == ".npy" else content.save(file)


def evidence(folder, objects=()):
    with ExitStack() as stack:
        found = open_evidence(folder, {}, FileOptions(objects=objects), stack, True)
        return [found.read(n).on((GRID, GRID)) for n in range(found.count)]


def assert_clean(shares, mask):
    """In the mass of a perfect map, and of a flat one."""
    clean = pooled(mask)
    for weights in (clean, np.ones_like(clean)):
        mass, expected = (x @ weights / weights.sum() for x in (shares, clean))
        assert mass == pytest.approx(expected, abs=0.02)


@settings(max_examples=150)
@given(
    st.integers(0, 10_000),
    st.sampled_from([*EXACT, *LOSSY]),
    st.sampled_from([84, 112, 150, SIDE, 224, 336]),
    st.sampled_from([*FILTERS]),
    st.sampled_from([0, 3]),
)
def test_a_mask_saved_in_any_way(tmp_path_factory, seed, way, side, resizing, clean_others):
    folder, masks = tmp_path_factory.mktemp("masks"), [random_mask(seed + n) for n in range(4)]
    for n, mask in enumerate(masks):
        grey = 255 * mask.astype(np.uint8)
        saved = (EXACT | LOSSY)[way](resized(grey, side, resizing))
        save(folder, f"mask{n}", *(EXACT["grey"](grey) if n < clean_others else saved))
    try:
        found = evidence(folder)
    except InputError as error:
        if way not in LOSSY or "mask" not in str(error).removeprefix(str(folder)).split(":")[0]:
            raise
        return
    for shares, mask in zip(found, masks, strict=True):
        assert_clean(shares, mask)


def with_void(mask, label):
    ring = ndimage.binary_dilation(mask, iterations=4) & ~mask
    return (label * mask + 255 * ring).astype(np.uint8)


def in_palette(labels):
    image = Image.fromarray(labels)
    colours = [(0, 0, 0), *((128 * (n % 2), 64 * (n % 3), 128 + n // 2) for n in range(254))]
    image.putpalette(np.uint8([*colours, (224, 224, 192)]).tobytes())
    return image


MASKS = [random_mask(seed) for seed in range(4)]


def folder_of(tmp_path, pictures):
    for n, x in enumerate(pictures):
        save(tmp_path, f"mask{n}", ".png", x if isinstance(x, Image.Image) else Image.fromarray(x))
    return tmp_path


@pytest.mark.parametrize("form", [np.asarray, in_palette, lambda x: in_palette(x).convert("RGB")])
def test_labels_keep_their_void(tmp_path, form):
    labels = [with_void(x, label) for x, label in zip(MASKS, (1, 15, 7, 60), strict=True)]
    labels[1][:, SIDE // 2 :][labels[1][:, SIDE // 2 :] == 15] = 3
    found = evidence(folder_of(tmp_path, map(form, labels)))
    assert np.array(found) == pytest.approx(np.array([*map(pooled, MASKS)]))


def test_a_small_label_beside_much_void_is_still_the_evidence(tmp_path):
    labels = 255 * MASKS[0].astype(np.uint8)
    labels[-4:, -4:] = 7
    assert evidence(folder_of(tmp_path, [labels]))[0] == pytest.approx(pooled(labels == 7))


def test_thin_and_many_labels_are_not_soft_edges(tmp_path):
    lanes, instances = np.zeros((2, SIDE, SIDE), np.uint8)
    lanes[20:90, 20:50], lanes[10:150, 100], lanes[10:150, 120] = 60, 2, 30
    instances[20:140, 20:140] = np.kron(np.arange(1, 101).reshape(10, 10), np.ones((12, 12)))
    found = evidence(folder_of(tmp_path, [lanes, instances]))
    assert np.array(found) == pytest.approx(np.array([pooled(lanes > 0), pooled(instances > 0)]))


@pytest.mark.parametrize("side", [GRID, 28, SIDE])
def test_graded_greys_are_shares_of_255(tmp_path, side):
    blurred = [ndimage.gaussian_filter(255.0 * x, 12) for x in MASKS]
    greys = [resized(np.rint(x).astype(np.uint8), side, "INTER_AREA") for x in blurred]
    expected = np.array([pooled(x / 255) for x in blurred])
    assert np.array(evidence(folder_of(tmp_path, greys))) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("label", [1, 15, 60])
def test_labels_that_were_blended_with_their_void_are_refused(tmp_path, label):
    blended = [resized(with_void(x, label), 224, "BILINEAR") for x in MASKS]
    with pytest.raises(InputError, match=r"mask0\.png: has soft edges.*nearest neighbour"):
        evidence(folder_of(tmp_path, blended))


def test_a_mask_of_another_kind_is_named_and_changes_no_other(tmp_path):
    white = [255 * x.astype(np.uint8) for x in MASKS]
    trimap = (2 - MASKS[0] + (with_void(MASKS[0], 1) == 255)).astype(np.uint8)
    for odd in (with_void(MASKS[0], 5), trimap):
        with pytest.raises(InputError, match=r"mask4\.png: has the values .*unlike the other"):
            evidence(folder_of(tmp_path, [*white, odd]))


def test_255_among_spread_greys_may_be_a_class_so_the_user_says(tmp_path):
    greys = [np.where(np.arange(SIDE) < 70, 85, 255).astype(np.uint8) * x for x in MASKS]
    with pytest.raises(InputError, match=r"has the values 0, 85, 255\. Say which"):
        evidence(folder_of(tmp_path, greys))
    assert evidence(tmp_path, [85, 255])[0] == pytest.approx(pooled(MASKS[0]))


@pytest.mark.parametrize("value", [0, 255])
def test_the_named_value_of_a_resized_mask_keeps_its_soft_edge(tmp_path, value):
    greys = [np.where(x, value, 255 - value).astype(np.uint8) for x in MASKS]
    folder = folder_of(tmp_path, [resized(x, 84, "BILINEAR") for x in greys])
    for shares, mask in zip(evidence(folder, [value]), MASKS, strict=True):
        assert_clean(shares, mask)
