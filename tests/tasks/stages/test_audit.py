import copy
import hashlib
import json
import os
import subprocess
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import transformers
from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from safetensors.torch import save_file
from timm.models._hub import save_for_hf
from torch import nn

import sdc
from known_truth import CHEATING, HONEST, Wired, watermarked
from photo_files import cub
from sdc.tasks.audit.loading import load_model
from sdc.tasks.audit.pictures import outputs_of
from sdc.tasks.core.errors import InputError, SdcError
from sdc.tasks.core.hub import token_for
from sdc.tasks.datasets.sources import SOURCES, RemoteFile, Source
from support import tar_gz
from vision_models import CONFIG, CPU, FAMILIES, Reader, in_timm, marked_patches, tiny

VIT_TINY = "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"
EXAMPLES = [*marked_patches(80)]


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    torch.manual_seed(0)
    out = tmp_path_factory.mktemp("known")
    return sdc.audit(Reader(), EXAMPLES, curves=True, out=out), out


def test_the_head_that_reads_the_evidence_is_found(known):
    found, out = known
    best, heads = found["maps"]["best-head"], pd.read_parquet(out / "heads.parquet")
    assert (best["layer"], best["head"], best["n"], found["accuracy"]) == (1, 2, 40, 1)
    assert best["verdicts"] == dict.fromkeys(("points", "learned", "used", "faithful"), "yes")
    assert best["mass"]["mean"] == pytest.approx(np.e**8 / (np.e**8 + 23), abs=0.01)
    assert heads["effect"].idxmax() == heads["effect_exact"].idxmax() == 5
    # The whole margin comes through the patch's values, whose mean is zero.
    assert heads.loc[5, ["effect", "effect_exact"]].tolist() == pytest.approx([1, 1], abs=0.02)
    assert heads["effect"][:5].abs().max() < 0.05
    assert found["maps"]["grad-rollout"]["verdicts"]["faithful"] == "yes"
    curves = found["curves"]
    assert curves["last"]["deletion"][1] < 0.7 < 0.9 < curves["random order"]["deletion"][1]
    assert curves["last"]["insertion"][1] > 0.95
    assert json.loads((out / "summary.json").read_text())["maps"] == found["maps"]
    assert len(pd.read_parquet(out / "scores.parquet")) == 4 * 80 + 40


def test_the_page_has_the_verdicts_and_the_measures(known, page):
    page.goto((known[1] / "index.html").as_uri())
    first = page.locator("table").first
    assert first.locator("tr", has_text="best-head (1.2)").locator(".yes").count() == 4
    titles = {"Mass against effect", "Curves", "Mass by class", "Mass by size"}
    assert titles < {*page.locator("h3").all_text_contents()}


def test_the_page_does_not_grow_with_the_classes(tmp_path, monkeypatch):
    monkeypatch.setattr("sdc.tasks.report.audit.MOST_GROUPS", 2)
    rows = [(x, mask, label) for (x, mask, _), label in zip(EXAMPLES, "abbcccd", strict=False)]
    sdc.audit(Reader(), rows, maps="last", out=tmp_path)
    table = pd.read_csv(tmp_path / "exports/mass-by-class.csv")
    assert table[["class", "examples"]].values.tolist() == [["b", 2], ["c", 3]]
    assert "the 2 commonest of 4" in (tmp_path / "index.html").read_text()


@pytest.mark.parametrize("family", ["timm ViT", "timm Swin", "own"])
@pytest.mark.parametrize("seed", [0, 1])
def test_random_weights_have_learned_nothing(family, seed):
    torch.manual_seed(seed)
    found = sdc.audit(FAMILIES[family](), EXAMPLES[:32])
    assert len(found["maps"]) == 5
    assert all(x["verdicts"]["learned"] in ("no", "unclear") for x in found["maps"].values())


def test_the_users_module_and_random_state_come_back_as_they_were():
    module = FAMILIES["timm ViT"]().bfloat16().train()
    before, state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    with torch.inference_mode():
        sdc.audit(module, EXAMPLES[:4], maps="grad-rollout")
    assert torch.equal(state, torch.get_rng_state())
    assert module.training
    assert all(x.requires_grad and x.grad is None for x in module.parameters())
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


def test_a_model_with_no_head_gets_what_needs_none():
    found = sdc.audit(FAMILIES["timm registers"](), EXAMPLES[:6], view="mosaic")
    assert [*found["maps"]] == ["last", "rollout", "value-norm", "best-head"]
    last = found["maps"]["last"]
    assert (found["accuracy"], last["verdicts"]["used"]) == (None, None)
    assert "no classification head" in last["reasons"]["used"]
    assert last["mass_chance"]["mean"] == pytest.approx(0.25)
    assert found["heads"]["effect"].isna().all()


def test_a_cnn_gets_attributions_and_blank_maps_count_as_flat():
    convolution = nn.Conv2d(3, 2, 8, 8, bias=False)
    nn.init.zeros_(convolution.weight).data[1, 0] = 1
    cnn = nn.Sequential(convolution, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    rows = [(x, mask, int(n > 0)) for n, (x, mask, _) in enumerate(EXAMPLES[:6])]
    assert [*sdc.audit(cnn, rows)["maps"]] == ["grad-cam"]
    found = sdc.audit(cnn, rows, maps="Grad-CAM, occlusion, integrated-gradients")
    for entry in found["maps"].values():
        assert (entry["n"], entry["ft"]["mean"]) == (6, pytest.approx((5 + 1 / 24) / 6))
    assert "grad-cam: 1 map is all zero, and counts as flat." in found["notes"]


def test_on_centred_pictures_the_report_names_the_view_that_can_tell():
    mask = EXAMPLES[0][1]
    rows = [(torch.cat([mask[None], x[1:]]), mask) for x, _, _ in EXAMPLES]
    last = sdc.audit(Reader(), rows, maps="last")["maps"]["last"]
    assert last["verdicts"]["points"] == "no"
    assert "--view corner" in last["reasons"]["points"]


def test_the_sample_grows_only_while_a_verdict_is_unclear_unless_it_is_given():
    rows = [*marked_patches(140)]
    found = [sdc.audit(Reader(), rows, maps="last", sample=x) for x in (None, 12)]
    assert [x["scores"]["cost"].count() for x in found] == [64, 12]
    idle = sdc.audit(Wired(CHEATING), watermarked(140), maps="best-head")
    assert (idle["sample"], idle["maps"]["best-head"]["verdicts"]["used"]) == (128, "no")


def test_copies_and_given_groups_do_not_narrow_an_interval():
    once = sdc.audit(Reader(), EXAMPLES[:8], maps="last")["maps"]["last"]["mass"]
    copied = sdc.audit(Reader(), EXAMPLES[:8] * 5, maps="last")["maps"]["last"]["mass"]
    assert copied == pytest.approx(once, abs=1e-4)
    grouped = sdc.audit(Reader(), EXAMPLES, maps="last", groups=np.arange(80) % 8)
    assert grouped["scores"]["group"].nunique() == 8


def test_an_accuracy_that_misleads_has_a_notice_with_its_cause():
    rows = watermarked(24)
    assert sdc.audit(Wired(HONEST), rows, maps="last")["notices"] == []
    swapped = sdc.audit(Wired(HONEST), [(x, m, 1 - y) for x, m, y in rows], maps="last")
    [notice] = swapped["notices"]
    assert "0.0% is under the 50.0% of guessing" in notice
    assert "labels are numbered or named otherwise" in notice
    [notice] = sdc.audit(Wired(HONEST), rows, maps="last", view="mosaic")["notices"]
    assert "from 100.0% on whole pictures" in notice
    assert "outvote" in notice


def test_labels_match_by_any_name_that_one_class_has():
    model = load_model(timm.create_model("test_resnet", num_classes=1000), CPU)
    labels = ["014.Indigo_Bunting", "n01440764", "english-setter", "crane", "Abyssinian", 7]
    assert model.find_classes(labels, 1000, "") == dict(
        zip(labels[:3], (14, 0, 212), strict=True)
    ) | {7: 7}


class Noisy(Reader):
    def forward(self, pixels):
        return super().forward(pixels) + torch.randn(2)


class Mixing(Reader):
    def forward(self, pixels):
        return super().forward(pixels - pixels.mean(0))


PLAIN = [(np.zeros((32, 48, 3), np.uint8), np.ones((32, 48)))] * 4


@pytest.mark.parametrize(
    ("model", "examples", "options", "cause"),
    [
        (Noisy, EXAMPLES, {}, "two passes over the same input differ"),
        (Mixing, EXAMPLES, {}, "depends on the others in its batch"),
        (lambda: nn.Linear(3, 2), EXAMPLES, {}, r"fails on \[2, 3, 32, 48\]"),
        (in_timm("test_resnet"), PLAIN, {"maps": "last"}, "no map last, since it has no attention"),
        (FAMILIES["timm CLIP"], EXAMPLES, {"maps": "grad-rollout"}, "needs a head"),
        (Reader, EXAMPLES, {"maps": "rolout"}, "Did you mean 'rollout'"),
        (Reader, EXAMPLES, {"view": "corners"}, "Did you mean 'corner'"),
        (Reader, EXAMPLES[:3], {}, "4 are the least"),
        (Reader, PLAIN, {}, "Give `transform=`"),
        (Reader, PLAIN, {"transform": lambda _: torch.rand(3, 32, 48)}, "random steps"),
        (Reader, [(x, 3 * m) for x, m, _ in EXAMPLES], {}, "Which is the object"),
        (Reader, [(x, 0 * m) for x, m, _ in EXAMPLES], {}, "no evidence lies in"),
        (Reader, [(x, m, 2) for x, m, _ in EXAMPLES], {}, "the label 2, and the model 2 classes"),
        (Reader, "pet", {}, "Did you mean 'pets'"),
    ],
)
def test_what_cannot_be_audited_is_refused(model, examples, options, cause):
    with pytest.raises(InputError, match=cause):
        sdc.audit(model(), examples, **options)


def test_a_file_of_the_users_in_out_stays(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(InputError, match="so it stays"):
        sdc.audit(Reader(), EXAMPLES, out=tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"


def save_transformers(folder, module, **options):
    module.save_pretrained(folder, **options)
    transformers.ViTImageProcessor(size=32).save_pretrained(folder)
    return folder


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))


@pytest.mark.parametrize("family", ["DeiT", "registers", "Swin"])
def test_a_folder_gives_the_model_that_was_saved(tmp_path, family):
    model, pixels = tiny(family)
    save_transformers(tmp_path, model.module, max_shard_size="20KB")
    edit_config(
        tmp_path, _attn_implementation="someone/kernel", attn_implementation="someone/kernel"
    )
    loaded = load_model(tmp_path, CPU)
    assert loaded.task == model.task
    torch.testing.assert_close(outputs_of(loaded, pixels), outputs_of(model, pixels))
    first, second = (outputs_of(loaded.untrained(), pixels) for _ in range(2))
    assert torch.equal(first, second)
    assert not torch.allclose(first, outputs_of(model, pixels))


def test_clip_gives_its_image_tower_and_a_base_checkpoint_no_head(tmp_path):
    text = {k: x for k, x in CONFIG.items() if "hidden" in k or "heads" in k}
    clip = transformers.CLIPModel(transformers.CLIPConfig(vision_config=CONFIG, text_config=text))
    found = sdc.audit(save_transformers(tmp_path / "clip", clip), PLAIN)
    assert len(found["heads"]) == 9
    assert len(found["revision"]) == 16
    base = save_transformers(tmp_path / "base", FAMILIES["DINOv2"]())
    classifier = transformers.AutoModelForImageClassification.from_pretrained(
        base, use_kernels=False
    )
    assert load_model(classifier, CPU).task == "encode-image"


def test_a_timm_clip_is_read_from_open_clips_file_and_not_from_its_pickle(tmp_path):
    sizes = {"img_size": 32, "embed_dim": 24, "depth": 2, "num_heads": 3}
    tower = timm.create_model("vit_base_patch16_clip_224", num_classes=512, **sizes).eval()
    tower.head.bias.data.zero_()  # CLIP's projection has none
    save_for_hf(tower, tmp_path, model_args=sizes, safe_serialization=True)
    own = {k: x for k, x in tower.state_dict().items() if k != "head.bias"}
    own["class_embedding"], own["proj"] = own.pop("cls_token")[0, 0], own.pop("head.weight").T
    own["positional_embedding"] = own.pop("pos_embed")[0]
    visual = {f"visual.{name}": x.contiguous() for name, x in own.items()}
    save_file(visual, tmp_path / "open_clip_model.safetensors")
    (tmp_path / "model.safetensors").unlink()
    (tmp_path / "pytorch_model.bin").write_bytes(b"never read")
    pixels = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(load_model(tmp_path, CPU).module(pixels), tower(pixels))


def test_pickles_remote_code_and_missing_tensors_are_refused(tmp_path):
    folder = save_transformers(tmp_path, FAMILIES["ViT"]())
    edit_config(folder, num_hidden_layers=4)
    with pytest.raises(InputError, match="of its tensors are not in its weights"):
        sdc.audit(folder, PLAIN)
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="are pickles"):
        sdc.audit(folder, PLAIN)
    edit_config(folder, model_type="mine", auto_map={"AutoModel": "code.Mine"})
    with pytest.raises(InputError, match="needs code from its repository"):
        sdc.audit(folder, PLAIN)


class Hub(BaseHTTPRequestHandler):
    """It has the server's `files`, and a gated model."""

    def do_HEAD(self):
        content = self.server.files.get(self.path.rpartition("/")[2])
        fault = {"gated": (403, "GatedRepo"), "missing": (401, "RepoNotFound")}
        status, code = fault.get(
            self.path.split("/")[2], (200 if content else 404, "EntryNotFound")
        )
        self.send_response(status)
        for name, value in {
            "X-Error-Code": code if status != 200 else "",
            "X-Repo-Commit": "a" * 40,
            "ETag": hashlib.md5(content or b"").hexdigest(),
            "Content-Length": len(content) if status == 200 else 0,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        return content if status == 200 else b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.url, server.files = f"http://127.0.0.1:{server.server_port}", {}
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        yield server
        server.shutdown()


def test_each_fault_of_the_hub_has_its_message(hub, monkeypatch):
    hub.files = {"config.json": b'{"architecture": "resnet18"}', "pytorch_model.bin": b"x"}
    for name, cause in {
        "lab/gated": "is gated. Accept its terms",
        "lab/missing": "has no such model",
        "no/such/folder": "is no folder",
        "lab/old": "are pickles",
    }.items():
        with pytest.raises(InputError, match=cause):
            sdc.audit(name, PLAIN)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(SdcError, match="cannot reach the hub"):
        sdc.audit("lab/other", PLAIN)


def test_split_weights_load_from_the_cache_offline(hub, monkeypatch, tmp_path):
    folder = save_transformers(tmp_path / "saved", FAMILIES["ViT"](), max_shard_size="20KB")
    hub.files = {x.name: x.read_bytes() for x in folder.iterdir()}
    for name in hub.files:  # as `hf download` does, which never asks for a file that is not there
        hf_hub_download("lab/split", name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load_model("lab/split", CPU).revision == "a" * 40


def test_a_cached_model_loads_when_the_hub_cannot_be_reached(hub, tmp_path, monkeypatch):
    hub.files = {
        x.name: x.read_bytes()
        for x in save_transformers(tmp_path / "saved", FAMILIES["ViT"]()).iterdir()
    }
    revision = load_model("lab/whole", CPU).revision
    monkeypatch.setattr(
        "sdc.tasks.core.hub.hf_hub_download", partial(hf_hub_download, local_files_only=True)
    )
    assert load_model("lab/whole", CPU).revision == revision


def test_workers_get_the_token_only_for_a_model_that_needs_it(hub, monkeypatch):
    hub.files = {"config.json": b"{}"}
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    assert [token_for(f"lab/{x}", None) for x in ("gated", "open")] == ["hf_secret", None]


def test_a_model_and_a_set_by_name(hub, monkeypatch, tmp_path):
    module = timm.create_model("test_vit", num_classes=2)
    timm.models.save_for_hf(
        module, tmp_path, {"label_names": ["Red", "Blue"]}, safe_serialization=True
    )
    hub.files = {x: (tmp_path / x).read_bytes() for x in ("config.json", "model.safetensors")}
    archive = hub.files["cub.tgz"] = tar_gz(cub())
    file = RemoteFile("cub.tgz", len(archive), f"md5:{hashlib.md5(archive).hexdigest()}")
    monkeypatch.setitem(SOURCES, "cub", Source(url=f"{hub.url}/a/b", files=(file,)))
    found = sdc.audit("lab/colours", "cub", maps="last")
    scores = found["scores"]
    assert (found["n"], found["revision"], found["data"]) == (4, "a" * 40, "cub")
    assert scores["explained"].str.lower().equals(scores["label"])
    assert found["accuracy"] == (scores["explained"] == scores["prediction"]).mean()


def test_a_real_vit_on_real_pets(real_data, tmp_path):
    if not try_to_load_from_cache(VIT_TINY, "model.safetensors"):
        pytest.skip(f"type `hf download {VIT_TINY} config.json model.safetensors`")
    words = ["--data", real_data / "pets", "--view", "mosaic", "--examples", "64", "--sample", "8"]
    done = subprocess.run(
        ["sdc", "audit", VIT_TINY, *words, "--maps", "last,grad-rollout"],
        cwd=tmp_path,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "own top class was used" in " ".join(done.stdout.split())
    found = json.loads((tmp_path / "audit/summary.json").read_text())
    assert (found["n"], found["accuracy"], len(found["revision"])) == (64, None, 40)
    last, rolled = found["maps"].values()
    assert rolled["ft"]["mean"] >= last["ft"]["mean"] + 0.15
    assert rolled["verdicts"]["points"] == "yes"
