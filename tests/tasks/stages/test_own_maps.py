"""`sdc score` and `sdc.score` on maps and masks as people have them."""

import json
import pickle
import resource
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from PIL import Image
from safetensors.numpy import save_file
from scipy.stats import ttest_1samp

import sdc
from sdc.tasks.core.errors import InputError
from support import command, edit

HEIGHT, WIDTH, GRID = 24, 40, (3, 5)
MEASURES = ("ft", "mass", "mass_chance", "hit", "average_precision", "auroc", "iou")


class Case:
    """Maps that lean towards a box, which lies anywhere."""

    def __init__(self, folder, seed=0, count=6):
        random, self.folder = np.random.default_rng(seed), Path(folder)
        self.names = [f"cat_{n:02}" for n in range(count)]
        self.boxes = np.hstack(
            [random.integers(1, [26, 12], (count, 2)), random.integers(4, 12, (count, 2))]
        ).tolist()
        self.masks = np.zeros((count, HEIGHT, WIDTH), np.uint8)
        for mask, (x, y, width, height) in zip(self.masks, self.boxes, strict=True):
            mask[y : y + height, x : x + width] = 1
        self.evidence = self.masks.reshape(count, 3, 8, 5, 8).mean((2, 4))
        self.maps = (random.integers(1, 50, (count, *GRID)) + 200 * self.evidence).astype(np.uint8)

    def expected(self, maps=None):
        """Over the pixels, with nothing pooled."""
        pixels = np.kron(self.maps if maps is None else maps, np.ones((8, 8)))
        scores = sdc.score(*(x.reshape(len(x), -1) for x in (pixels, self.masks)))
        return {x: scores[x] for x in MEASURES if x != "hit"}

    def array(self, name, values):
        np.save(self.folder / name, values)
        return self.folder / name

    def files(self, folder, suffix, contents):
        (self.folder / folder).mkdir()
        for name, content in zip(self.names, contents, strict=True):
            file = self.folder / folder / f"{name}{suffix}"
            if isinstance(content, str):
                file.write_text(content)
            elif suffix.endswith(".npy"):
                np.save(file, content)
            else:
                (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(
                    file
                )
        return self.folder / folder

    def each_form_of_maps(self):
        maps, floats, folder = self.maps, self.maps.astype(np.float32), self.folder
        yield self.array("plain.npy", floats)
        yield self.array("fortran.npy", np.asfortranarray(floats.astype(">f8")))
        yield self.array("captum.npy", floats[:, None].astype(np.float16))
        np.savez(folder / "stack.npz", cams=floats[::-1], names=self.names[::-1])
        np.savez_compressed(folder / "keyed.npz", **dict(zip(self.names, maps, strict=True)))
        np.savez(folder / "listed.npz", *floats)
        save_file({"maps": floats}, folder / "stack.safetensors")
        keyed = {
            f"{k}.jpg": torch.tensor(x).bfloat16() for k, x in zip(self.names, maps, strict=True)
        }
        safetensors.torch.save_file(keyed, folder / "keyed.safetensors")
        yield from (x for x in sorted(folder.iterdir()) if x.suffix in (".npz", ".safetensors"))
        yield self.files("sizes", ".jpg.npy", [x.repeat(1 + n % 2, 0) for n, x in enumerate(maps)])
        yield self.files("grey", "_cam.png", [np.dstack([x] * 3) for x in maps])
        yield self.files("deep", ".PNG", maps.astype(np.uint16) * 200)

    def each_form_of_evidence(self):
        masks, boxes = self.masks, self.boxes
        yield self.array("masks.npy", masks.astype(bool))
        yield self.array("shares.npy", self.evidence[:, None])
        yield self.files("binary", ".png", masks.astype(bool))
        yield self.files("white", "_mask.png", 255 * masks.repeat(2, 1).repeat(2, 2))
        yield self.files("red", ".png", masks[..., None] * np.uint8([128, 0, 0]))
        yield self.files("cutout", ".png", 255 * masks[..., None] * np.uint8([0, 0, 0, 1]))
        border = np.zeros_like(masks)
        border[:, 0] = 1
        yield self.files("trimaps", ".png", 2 - masks + border)
        labels = [Image.fromarray(x * (n + 3) + 255 * border[0]) for n, x in enumerate(masks)]
        for image in labels:
            image.putpalette(np.random.default_rng(0).integers(256, size=768, dtype=np.uint8))
        yield self.files("palette", ".png", labels)
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        voc = (
            f"<annotation>{size}<object><bndbox><xmin>{x + 1}</xmin><ymin>{y + 1}</ymin>"
            f"<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object></annotation>"
            for x, y, w, h in boxes
        )
        yield self.files("voc", ".xml", voc)
        shares = np.divide(boxes, [WIDTH, HEIGHT] * 2)
        yolo = self.files(
            "yolo", ".txt", (f"0 {x + w / 2} {y + h / 2} {w} {h}\r\n" for x, y, w, h in shares)
        )
        (yolo / "classes.txt").write_text("cat\n")
        yield yolo
        size = {"width": WIDTH, "height": HEIGHT}
        coco = {
            "images": [
                {"id": n, "file_name": f"x/{x}.jpg", **size} for n, x in enumerate(self.names)
            ][::-1],
            "annotations": [
                {"image_id": n, "category_id": 1, "bbox": x} for n, x in enumerate(boxes)
            ],
            "categories": [{"id": 1, "name": "cat"}],
        }
        (self.folder / "coco.json").write_text(json.dumps(coco))
        yield self.folder / "coco.json"

    def photos(self):
        return self.files("photos", ".jpg", 60 + 100 * self.masks)


@pytest.fixture
def case(tmp_path):
    return Case(tmp_path)


def measures(found):
    return {x: found[x] for x in MEASURES if x != "hit"}


@pytest.mark.parametrize("seed", range(3))
def test_the_same_maps_in_every_format_get_the_same_scores(tmp_path, seed):
    case = Case(tmp_path, seed, count=2 + 3 * seed)
    maps, evidence = [*case.each_form_of_maps()], [*case.each_form_of_evidence()]
    for pair in [*((x, evidence[2]) for x in maps), *((maps[0], x) for x in evidence)]:
        assert measures(sdc.score(*pair)) == pytest.approx(case.expected()), pair
    tensors = torch.tensor(case.maps).permute(0, 2, 1), [*case.masks]
    assert measures(sdc.score(*tensors, axes="n w h")) == pytest.approx(case.expected())


def test_boxes_listed_by_picture_take_their_sizes_from_the_pictures(case):
    boxes = case.folder / "boxes.json"
    boxes.write_text(
        json.dumps({f"{k}.jpg": x for k, x in zip(case.names, case.boxes, strict=True)})
    )
    maps = case.array("maps.npy", case.maps)
    with pytest.raises(InputError, match=r"need the size of cat_00\.jpg. Give it among --images"):
        sdc.score(maps, boxes)
    assert measures(sdc.score(maps, boxes, images=case.photos())) == pytest.approx(case.expected())


def test_one_voc_file_without_a_size_takes_its_pictures_or_is_left_out(case):
    voc, maps = [*case.each_form_of_evidence()][-3], case.array("maps.npy", case.maps)
    edit(voc / "cat_01.xml", f"<width>{WIDTH}", "<width>0")
    assert sdc.score(maps, voc)["excluded"] == 1
    assert measures(sdc.score(maps, voc, images=case.photos())) == pytest.approx(case.expected())


def test_signs_and_channels_need_a_rule_which_is_repeated(case):
    signed = np.stack([case.maps - 30.0, case.maps * 0 + 5.0, case.maps * 0 - 5.0], 1)
    maps, masks = case.array("ig.npy", signed), case.array("masks.npy", case.masks)
    with pytest.raises(InputError, match=r'ig\.npy.*more than one way.*"n c h w"'):
        sdc.score(maps, masks)
    with pytest.raises(InputError, match=r"has negative values.*--sign positive"):
        sdc.score(maps, masks, axes="n c h w")
    for sign, weights in (("positive", signed[:, 0].clip(0)), ("absolute", abs(signed[:, 0]))):
        found = sdc.score(maps, masks, axes="n c h w", sign=sign)
        assert measures(found) == pytest.approx(case.expected(weights))
        assert ("absolute value" in found["notes"][-1]) == (sign == "absolute")
    np.savez(case.folder / "each.npz", *signed)
    found = sdc.score(case.folder / "each.npz", masks, axes="c h w", sign="absolute")
    assert measures(found) == pytest.approx(case.expected(weights))
    assert sdc.score([[-3, 1]], [[1, 0]], sign="absolute")["mass"] == 0.75


def test_a_bare_array_goes_by_the_sorted_names_only_if_they_sort_one_way(tmp_path):
    case = Case(tmp_path, count=11)
    case.names = [*map(str, range(11))]
    maps, masks = case.array("maps.npy", case.maps), case.files("masks", ".png", case.masks)
    with pytest.raises(InputError, match=r"10\.png and 2\.png sort either way.*--names"):
        sdc.score(maps, masks)
    (names := tmp_path / "names.txt").write_text(
        "\ufeff" + "\r\n".join(f"{x}.jpg" for x in case.names)
    )
    found = sdc.score(maps, masks, names=names, per_example=True)
    assert measures(found) == pytest.approx(case.expected())
    assert "matched, in order, to the names of" in found["notes"][0]
    part = sdc.score(case.maps[[10, 2]], masks, axes="n h w", names=["10", "2"])
    assert part["mass"] == pytest.approx(found["examples"].mass[[10, 2]].mean())


def test_a_map_that_is_not_finite_is_counted_and_left_out(case):
    maps = case.maps.astype(float)
    maps[0], maps[1] = np.nan, 0
    found = sdc.score(maps, case.masks, axes="n h w", per_example=True)
    assert found["examples"].id.tolist() == [1, 2, 3, 4, 5]
    assert found["examples"].mass[0] == pytest.approx(case.masks[1].mean())
    assert [x[:18] for x in found["notes"][-2:]] == [
        "map: 1 map is not ",
        "map: 1 map is all ",
    ]


def test_which_values_are_the_object_can_be_said(case):
    for name, masks in (("inverted", 255 - 255 * case.masks), ("labels", 7 + 19 * case.masks)):
        files = case.array("maps.npy", case.maps), case.files(name, ".png", masks)
        with pytest.raises(InputError, match=r"has the values .*--object VALUE"):
            sdc.score(*files)
        found = sdc.score(*files, objects=int(masks[case.masks > 0][0]))
        assert measures(found) == pytest.approx(case.expected())


class Trap:
    def __init__(self, folder):
        self.file = folder / "sprung"

    def __reduce__(self):
        return self.file.touch, ()


def pickled(case, name):
    (case.folder / name).write_bytes(pickle.dumps(Trap(case.folder)))
    return case.folder / name


def cut_short(file):
    file.write_bytes(file.read_bytes()[:-5])
    return file


def renamed(folder):
    next(folder.glob("cat_03*")).rename(folder / "cat_3.npy")
    return folder


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: pickled(x, "maps.pt"), r"maps\.pt: is a pickle.*np\.save"),
        (lambda x: pickled(x, "maps.npy"), r"maps\.npy: damaged"),
        (lambda x: x.array("a.npy", np.array([Trap(x.folder)] * 6)), r"a\.npy: is a pickle"),
        (lambda x: cut_short(x.array("a.npy", x.maps)), r"a\.npy: is cut short"),
        (lambda x: x.array("a.npy", x.maps[:5]), r"masks has 6 examples, and .*a\.npy has 5"),
        (lambda x: x.array("a.npy", x.maps.reshape(6, -1)), '"h w" if it is one map'),
        (lambda x: x.array("a.npy", x.maps.mT), "5×3 maps for 24×40 pictures.*transposed"),
        (lambda x: x.array("a.npy", np.full((6, 2, 2, 5, 5), 0.2)), "from token to token"),
        (lambda x: x.array("a.npy", x.maps * np.nan), "none of its maps is finite"),
        (lambda x: x.array("a.npy", x.maps.astype(complex)), "must hold numbers"),
        (lambda x: renamed(x.files("maps", ".npy", x.maps)), "nothing for cat_3.npy.*cat_03"),
        (lambda x: x.files("maps", ".png", x.maps[..., None] * np.uint8([1, 0, 0])), "in colour"),
        (lambda x: x.folder / "gone.npy", "no such file or folder"),
    ],
)
def test_bad_maps_are_named(case, make, message):
    with pytest.raises(InputError, match=message):
        sdc.score(make(case), case.files("masks", ".png", case.masks))
    assert not (case.folder / "sprung").exists()


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        (".txt", "0 20 12 10 8", "seem to be in pixels"),
        (".txt", "0 .1 .1 .2 .1 .2 .2 .1", r"cat_00\.txt, line 1: expected a class"),
        (".txt", "0 .5 .5 .4 .4 .4 .4 .6 .6 0 0", "boxes with keypoints"),
        (".xml", "<annotation>", r"cat_00\.xml: damaged XML"),
        (".xml", "<annotation/>", "<size/width> is missing"),
        (".jpg", np.zeros((8, 8), np.uint8), "JPEG blurs"),
    ],
)
def test_bad_evidence_is_named(case, suffix, content, message):
    with pytest.raises(InputError, match=message):
        sdc.score(case.array("a.npy", case.maps), case.files("masks", suffix, [content] * 6))


def test_the_best_head_is_chosen_on_one_part_and_scored_on_the_other(tmp_path):
    case = Case(tmp_path, count=40)
    heads = np.random.default_rng(0).random((40, 3, 4, *GRID))
    heads[:, 1, 2] = case.maps
    found = sdc.score(
        case.array("vit.npy", heads), case.array("m.npy", case.masks), per_example=True
    )
    best, scores = found["maps"]["best-head"], found["examples"].query("map == 'best-head'")
    assert (best["layer"], best["head"], best["n"], best["verdicts"]["points"]) == (1, 2, 20, "yes")
    assert measures(found) == pytest.approx(case.expected(heads[:, -1].mean(1)))
    heads[scores.id, 0, 0] = (
        9 * case.evidence[scores.id] ** 9
    )  # better, but only where it is tested
    heads[scores.id, 1, 2] = 1
    again = sdc.score(heads, case.masks, axes="n layers heads h w")["maps"]["best-head"]
    assert (again["layer"], again["head"], again["verdicts"]["points"]) == (1, 2, "no")


@pytest.mark.parametrize("power", [1, 8])
def test_a_centre_prior_does_not_point_and_its_own_evidence_does_not_help_place(power):
    random, cells = np.random.default_rng(0), np.indices((7, 7)).transpose(1, 2, 0)
    masks = np.linalg.norm(cells - random.normal(3, 0.7, (200, 1, 1, 2)), axis=-1) < 1.6
    prior = np.exp(-power * np.square(cells - 3).sum(-1) / 8)
    [entry] = sdc.score([prior] * 200, masks, axes="n h w")["maps"].values()
    assert entry["verdicts"] == {"points": "no", "learned": None, "used": None, "faithful": None}
    assert entry["reasons"]["points"].startswith("There is little room to beat a map of where")
    apart = np.eye(9).reshape(9, 3, 3)
    assert sdc.score(apart, apart, axes="n h w")["maps"]["map"]["place_mass"]["mean"] == 0


def test_the_command_writes_a_whole_report_and_keeps_what_is_not_its_own(tmp_path, page):
    case = Case(tmp_path, count=30)
    case.names[3] = "cat_03<b>$x$"
    noise = np.random.default_rng(0).random((30, 2, 2, *GRID))
    for name, maps in (("<i>cam.npy", case.maps), ("vit.npy", noise)):
        case.array(name, maps)
    case.files("masks", ".png", case.masks), case.photos()
    words = ["sdc", "score", "<i>cam.npy", "vit.npy", "--masks", "masks", "--report", "out"]
    output, out = command(tmp_path, *words, "--images", "photos"), tmp_path / "out"
    assert "<i>cam: Does it point at the evidence? Yes." in output
    summary, scores = (
        json.loads((out / "summary.json").read_text()),
        pd.read_parquet(out / "scores.parquet"),
    )
    assert (summary["n"], [*summary["maps"]]) == (30, ["<i>cam", "last", "best-head"])
    assert summary["maps"]["<i>cam"]["mass"]["mean"] == pytest.approx(case.expected()["mass"])
    assert summary["maps"]["<i>cam"]["leads"]["salience"]["mean"] < 0.01  # the box is brighter
    assert len(pd.read_parquet(out / "heads.parquet")) == 4
    mass = scores.pivot(index="name", columns="map", values="mass")
    for other in ("last", "best-head"):
        [found] = (x for x in summary["differences"][:2] if x["less"] == other)
        with_ends = [*(mass["<i>cam"] - mass[other]).dropna(), -1, 1]
        assert (found["low"], found["high"]) == pytest.approx(
            ttest_1samp(with_ends, 0).confidence_interval()
        )
        assert (found["verdict"] == "higher") == (found["p"] < 0.05)
    assert summary["differences"][0]["low"] > 0

    page.goto((out / "index.html").as_uri())
    assert page.locator("tbody th").first.inner_text() == "<i>cam"
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    titles = {"Paired differences", "Mass by head", "Best and worst of <i>cam"}
    assert titles < {*page.locator("h3, summary").all_text_contents()}
    names = [x.get_attribute("download") for x in page.locator("a.file").all()]
    assert all((out / name.replace("-", "/", 1)).is_file() for name in names)

    (out / "notes.txt").write_text("mine")
    found = json.loads(command(tmp_path, *words[:3], *words[4:], "--json"))
    assert measures(found) == pytest.approx(case.expected())
    assert not (out / "heads.parquet").exists()
    (out / "index.html").write_text("edited")
    assert "index.html: is not as a report of ours left it" in command(tmp_path, *words, status=2)
    assert [(out / x).read_text() for x in ("notes.txt", "index.html")] == ["mine", "edited"]


def test_a_table_gets_a_report_in_which_rows_of_one_id_are_one_example(case):
    rows = {"attention": case.maps, "evidence": case.evidence}
    table = pd.DataFrame({k: x.reshape(6, -1).tolist() for k, x in rows.items()}).reset_index(
        names="id"
    )
    found = []
    for times in (1, 4):
        pd.concat([table] * times).to_parquet(case.folder / "a.parquet")
        output = command(case.folder, "sdc", "score", "a.parquet", "--report", "out", "--json")
        found.append(json.loads(output)["maps"]["a"]["mass"])
    assert found[0]["mean"] == pytest.approx(case.expected()["mass"])
    assert found[1] == pytest.approx(found[0])


@pytest.mark.parametrize(
    ("shape", "message"),
    [((6, 30_000, 30_000), "over the limit of 33,554,432"), ((10**9, 2, 2), "the limit is 1 to")],
)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory(case, shape, message):
    np.lib.format.open_memmap(case.folder / "a.npy", "w+", np.uint8, shape)  # a sparse file
    done = subprocess.run(
        ["sdc", "score", "a.npy", "--masks", case.array("masks.npy", case.masks)],
        cwd=case.folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
    )
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_the_pets_trimaps_and_head_boxes(real_data):
    pets = real_data / "pets/annotations"
    names = sorted(x.stem for x in (pets / "xmls").iterdir())[:20]
    shares = [(np.asarray(Image.open(pets / f"trimaps/{x}.png")) == 1).mean() for x in names]
    flat = {"axes": "n h w", "names": names}
    found = [sdc.score(np.ones((20, 7, 7)), pets / x, **flat)["mass"] for x in ("trimaps", "xmls")]
    assert found[0] == pytest.approx(np.mean(shares))
    assert 0.03 < found[1] < found[0]
