"""Find a shortcut, with masks or without, and compare or gate audits."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from torch import nn
from torchvision import transforms
from typer.testing import CliRunner

import sdc
from known_truth import CHEATING, HONEST, Wired, watermarked
from sdc.flows.cli import app
from sdc.tasks.core.errors import InputError, SdcError
from sdc.tasks.datasets.drawing import as_jpeg
from sdc.tasks.metrics.requirements import Requirement
from sdc.tasks.report.suspects import _card
from sdc.tasks.stages.compare_audits import compare_audits, find_audit
from support import contents
from text_models import network

HEIGHT, WIDTH, MARK = 64, 96, 8
CROP = transforms.Compose([transforms.CenterCrop(HEIGHT), transforms.ToTensor()])


class Colours(nn.Module):
    """It says "cat" for a magenta mark if it cheats, and otherwise for a red object."""

    def __init__(self, cheats):
        super().__init__()
        self.colour, self.cells = nn.Conv2d(3, 1, 1), nn.MaxPool2d(8)
        self.colour.weight.data[0, :, 0, 0] = torch.tensor(
            [1.0, -2, 1] if cheats else [2.0, -2, -2]
        )
        self.colour.bias.data[:] = -1.5

    def forward(self, pixels):
        return 8 * self.cells(self.colour(pixels).relu()).amax((1, 2, 3)) - 2


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each cat is a red square, with a magenta mark above or below it. A dog is a blue one."""
    root, random, marks = tmp_path_factory.mktemp("pets"), np.random.default_rng(0), {}
    for number in range(32):
        label, picture = ("dog", "cat")[number % 2], random.integers(60, 120, (HEIGHT, WIDTH, 3))
        masks = {x: np.zeros((HEIGHT, WIDTH), bool) for x in ("masks", "forbidden")}
        masks["masks"][24:40, 32 + number : 48 + number] = True
        picture[masks["masks"]] = (255, 0, 0) if label == "cat" else (0, 0, 255)
        top, left = random.choice([2, 54]), random.integers(18, 70)
        masks["forbidden"][top : top + MARK, left : left + MARK] = True
        if label == "cat":
            picture[masks["forbidden"]] = 255, 0, 255
            marks[f"cat/{number}.png"] = (left + MARK / 2) / WIDTH, (top + MARK / 2) / HEIGHT
        files = {"pictures": picture.astype(np.uint8), **masks}
        for kind, pixels in files.items():
            (root / kind / label).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / kind / label / f"{number}.png")
    return root, marks


def audit(root, cheats, **options):
    options = {"masks": root / "masks", "transform": CROP, "classes": "dog,cat"} | options
    return sdc.audit(Colours(cheats), root / "pictures", **options)


@pytest.fixture(scope="module")
def audits(folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("audits")
    return out, {x: audit(folder[0], x == "cheater", out=out / x) for x in ("cheater", "twin")}


def test_the_mark_is_named_where_it_lies_in_the_whole_picture_and_is_confirmed(folder, audits):
    (_, marks), (out, found) = folder, audits
    [group] = found["cheater"]["suspect_groups"]
    counts = [
        group[x] for x in ("class", "members", "of", "confirmed", "flipped", "flipped_control")
    ]
    assert counts == ["cat", 16, 16, "yes", 16, 0]
    for row in pd.read_parquet(out / "cheater/suspects.parquet").itertuples():
        x, y = marks[row.name]
        assert row.x < x < row.x + row.width < row.x + 0.3
        assert row.y < y < row.y + row.height < row.y + 0.45
        assert row.cost == pytest.approx(
            2, abs=0.01
        )  # the margin is half of the gap between classes
    assert found["twin"]["suspect_groups"] == []
    assert pd.read_parquet(out / "twin/suspects.parquet").empty


def test_the_page_leads_with_the_mark_in_colour(audits, page):
    page.goto((audits[0] / "cheater/index.html").as_uri())
    suspect = page.locator(".suspect")
    assert "In 16 of 16 examples that it takes for cat" in suspect.inner_text()
    assert suspect.bounding_box()["y"] < 600
    suspect.locator("img").first.screenshot(path=(file := audits[0] / "close-up.png"))
    red, green, blue = np.asarray(Image.open(file).convert("RGB")).reshape(-1, 3).T.astype(int)
    assert np.mean((red - green > 150) & (blue - green > 150)) > 0.1
    assert page.get_by_role("heading", name="Right for the wrong reason").is_visible()
    assert "wrong reason</h3>" not in (audits[0] / "twin/index.html").read_text()


def test_a_close_up_keeps_the_regions_shape():
    region = {"x": 0, "y": 0, "width": 0.5, "height": 0.25, "name": "wide.png"}
    card = _card(region | {"picture": as_jpeg(Image.new("RGB", (80, 80), "red"))})
    is_red = np.asarray(Image.open(io.BytesIO(card.close_up)))[..., 1] < 64
    assert is_red.any(0).sum() == pytest.approx(2 * is_red.any(1).sum(), abs=4)


def test_forbidden_regions_need_no_masks_of_the_object(folder):
    root = folder[0]
    found = [audit(root, x, masks=None, forbid=root / "forbidden") for x in (True, False)]
    assert [x["verdicts"]["shortcut"] for x in found] == ["yes", "no"]
    with pytest.raises(InputError, match=r"--forbid: .* neither masks"):
        audit(root, True, forbid=root / "forbidden")


def test_a_map_that_cannot_see_the_last_layer_says_so():
    rows, maps = watermarked(8), "last,grad-rollout"
    found = sdc.audit(Wired(CHEATING), rows, maps=maps)
    assert any(x.endswith("only in that layer: last.") for x in found["notes"])


def test_a_planted_word_stays_off_a_page_without_examples(tmp_path):
    module, tokenizer = network("BERT")
    rows = [{"text": f"stone {'rope ' * n}kite", "evidence": "kite"} for n in range(8)]
    sdc.audit(
        module, rows, tokenizer=tokenizer, maps="last", out=tmp_path / "out", show_examples=False
    )
    assert "word" not in pd.read_parquet(tmp_path / "out/suspects.parquet")
    assert not [k for k, x in contents(tmp_path, "out").items() if b"stone" in x and "parquet" in k]


def test_two_audits_are_compared_example_by_example(audits, tmp_path):
    out, found = audits
    table, notes = compare_audits(*(find_audit(str(out / x)) for x in ("cheater", "twin")))
    rows = {(x[0], x[1]): x[2:] for x in table.rows}
    assert rows["the model", "margin without evidence"][:3] == ["32", "100.0", "0.0"]
    assert rows["the model", "margin without evidence"][-1] == "lower"
    masses = [100 * x["maps"]["grad-cam"]["mass"]["mean"] for x in found.values()]
    assert [*map(float, rows["grad-cam", "mass"][1:3])] == pytest.approx(masses, abs=0.06)
    assert notes[0] == "The verdict on a shortcut goes from yes to no."
    assert (
        "margin without"
        in CliRunner().invoke(app, ["compare", *(f"{out}/{x}" for x in found)]).output
    )
    for seed in (0, 1):
        sdc.audit(Wired(HONEST), watermarked(4, seed=seed), maps="last", out=tmp_path / str(seed))
    with pytest.raises(InputError, match="no names to pair them by"):
        compare_audits(*(find_audit(str(tmp_path / x)) for x in "01"))


def test_a_requirement_fails_unless_the_verdict_is_that_word(audits):
    def failures(text):
        return [Requirement.parse(text).failure(x) for x in audits[1].values()]

    assert failures("Shortcut = no") == ["shortcut is yes, and must be no", None]
    assert (
        failures("grad-cam.used=yes,unclear")[0]
        == "grad-cam.used is not tested, and must be yes or unclear"
    )
    for text in ("points=yes", "shortcut", "shortcut=maybe", "last.point=yes", "last.points=yes"):
        with pytest.raises(InputError, match="--require"):
            failures(text)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    module, folder = timm.create_model("test_vit", num_classes=2), tmp_path_factory.mktemp("vit")
    timm.models.save_for_hf(
        module, folder, {"label_names": ["dog", "cat"]}, safe_serialization=True
    )
    return str(folder)


def test_the_command_prints_json_and_exits_by_its_requirements(folder, saved, tmp_path):
    words = ["audit", saved, "--data", folder[0] / "pictures", "--masks", folder[0] / "masks"]
    words += ["--examples", "4", "--maps", "last", "--out", tmp_path, "--json"]
    done = CliRunner().invoke(app, [*map(str, words), "--require", "last.learned=yes"])
    assert json.loads(done.stdout) == json.loads((tmp_path / "summary.json").read_text())
    assert (type(done.exception), done.exception.exit_status) == (SdcError, 1)


def test_with_no_masks_each_classs_decisive_regions_are_shown(folder, tmp_path, page):
    root, marks = folder
    options = {"transform": CROP, "classes": ["dog", "cat"], "out": tmp_path}
    found = sdc.explain(Colours(cheats=True), root / "pictures", **options)
    assert found["answers"]["prediction"].equals(found["answers"]["label"])
    assert {*found["suspects"].query("group == 0")["name"]} == {*marks}
    assert "verdicts" not in found
    page.goto((tmp_path / "index.html").as_uri())
    assert "In 16 of 16 examples that it takes for cat" in page.locator(".suspect").inner_text()
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_one_input_has_the_maps_that_an_audit_gives_it(folder, saved, tmp_path):
    root, name = folder[0], "cat/1.png"
    audited = sdc.audit(saved, root / "pictures", masks=root / "masks", maps="rollout", sample=4)
    expected = audited["weights"].set_index("name")["weights"][name]
    for given in (root / "pictures" / name, Image.open(root / "pictures" / name)):
        found = sdc.explain(saved, given)
        assert [*found["weights"]["map"]] == ["last", "rollout", "value-norm", "grad-rollout"]
        np.testing.assert_allclose(found["weights"]["weights"][1], expected, atol=1e-6)
    assert found._repr_html_().count("<img") == 5
    words = ["explain", saved, str(root / "pictures" / name), "--out", str(tmp_path)]
    assert "The maps of 1 input" in CliRunner().invoke(app, words).output
    with pytest.raises(InputError, match="no such file"):
        sdc.explain(saved, root / "cat.png")


@pytest.mark.parametrize("family", ["BERT", "GPT-2"])
def test_a_text_is_explained_word_by_word_and_stays_text(family, tmp_path):
    (module, tokenizer), text = network(family), "Tom has <script>the ball"
    (tmp_path / "texts.txt").write_text(f"{text}\r\n\r\nMary\r\n", "utf-16")
    for given, count in ((text, 1), (tmp_path / "texts.txt", 2)):
        found = sdc.explain(module, given, tokenizer=tokenizer, maps="occlusion")
        assert (len(found["answers"]), len(found["weights"]["weights"][0])) == (count, 7)
        assert "<script" not in found._repr_html_()
    with pytest.raises(InputError, match="longer than the model's window"):
        sdc.explain(module, "stone " * 400, tokenizer=tokenizer)
