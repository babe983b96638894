"""A tiny random Whisper, against a plain pass of it and against its own timestamps."""

import json

import numpy as np
import pytest
import soundfile
import torch
from transformers.models.whisper import generation_whisper

import sdc
from architectures import in_eager
from sdc.tasks.audit.loading import load_model
from sdc.tasks.audit.opening import open_queries
from sdc.tasks.audit.settings import Options
from sdc.tasks.audit.task import Request
from sdc.tasks.audit.timestamps import Attending, Timing, choose_heads, warp
from sdc.tasks.audit.worker import Worker
from sdc.tasks.core.display import Silent
from sdc.tasks.core.errors import InputError
from sdc.tasks.inspect.audits import AuditBench
from sdc.tasks.metrics.map_sets import choosing_part
from sdc.tasks.params.load import prepare_params
from sdc.tasks.stages.audit_stage import audit_stage
from sdc.tasks.stored.origin import Origins
from speech import RATE, transcripts, whisper, write_speech
from support import code_blocks

MODULE, PROCESSOR = whisper()
START = [
    1,
    *PROCESSOR.tokenizer.convert_tokens_to_ids(["<|en|>", "<|transcribe|>", "<|notimestamps|>"]),
]
OWN_HEADS = [[0, 1], [1, 3]]


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder, module = tmp_path_factory.mktemp("speech"), whisper()[0]
    module.generation_config.alignment_heads = OWN_HEADS
    module.generation_config._from_model_config = False
    module.save_pretrained(folder / "model")
    PROCESSOR.save_pretrained(folder / "model")
    options = {"maps": "last,best-head,input-x-gradient,occlusion", "language": "English"}
    return folder, sdc.audit(folder / "model", write_speech(folder), out=folder / "out", **options)


def features(folder, number):
    samples = soundfile.read(folder / f"{number}.wav")[0]
    return PROCESSOR(
        audio=samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True
    )


def tokens_of(words):
    return PROCESSOR.tokenizer.encode(" ".join(x["word"] for x in words), add_special_tokens=False)


@torch.no_grad()
def test_a_words_score_and_map_are_those_of_a_plain_pass(audited):
    (folder, found), eager = audited, in_eager(MODULE)
    scores, maps = (
        found[x].query("map == 'last'").to_dict("records") for x in ("scores", "weights")
    )
    assert (found["task"], found["n"]) == ("transcribe", 12)
    for number, words in enumerate(transcripts()):
        ids = torch.tensor([START + tokens_of(words)])
        output = eager(
            features(folder, number)["input_features"],
            decoder_input_ids=ids,
            output_attentions=True,
        )
        for place, rows in enumerate(([3], [4, 5], [6])):
            score, row = scores[3 * number + place], maps[3 * number + place]
            own = output.logits[0].log_softmax(1)[rows, ids[0, 1:][rows]].sum()
            assert (score["explained"], score["group"]) == (words[place]["word"], number)
            assert score["score"] == pytest.approx(own.item(), abs=1e-4)
            by_tenth = output.cross_attentions[-1][0, :, rows].mean((0, 1)).view(20, 5).sum(1)
            np.testing.assert_allclose(row["weights"], by_tenth[:16], atol=1e-5)  # none is padding
            moments = np.arange(1600) / 1000 + 0.0005
            is_said = (words[place]["start"] < moments) & (moments < words[place]["end"])
            np.testing.assert_allclose(row["evidence"], is_said.reshape(16, 100).mean(1), atol=1e-5)
    assert "yes" not in [x["verdicts"]["learned"] for x in found["maps"].values()]


def test_the_manual_puts_those_heads_in_a_model(audited, tmp_path, monkeypatch):
    (tmp_path / "audit").symlink_to(audited[0] / "out")
    monkeypatch.chdir(tmp_path)
    exec(code_blocks("speech.md", "python")[0], {"model": (model := whisper()[0])})
    assert model.generation_config.alignment_heads == audited[1]["timestamps"]["alignment_heads"]


def test_the_heads_that_are_written_give_the_error_that_is_reported(audited):
    """The pipeline's own way from tokens' times to words' is followed here, by hand."""
    folder, found = audited
    ours = json.loads((folder / "out" / "alignment_heads.json").read_text())
    assert ours == found["timestamps"]["alignment_heads"]
    held_out = np.flatnonzero(~choosing_part(np.arange(4)))
    for key, heads in (("ours", ours), ("own", OWN_HEADS)):
        errors = []
        for number in held_out:
            words = [*transcripts()][number]
            ids = torch.tensor([[*START[:3], START[3] + 1, *tokens_of(words)]])
            output = in_eager(MODULE)(
                features(folder, number)["input_features"],
                decoder_input_ids=ids,
                output_attentions=True,
            )
            generated = type(output)(
                cross_attentions=(tuple(x.detach() for x in output.cross_attentions),)
            )
            generated.sequences = ids
            times = MODULE._extract_token_timestamps(
                generated, heads, num_frames=160, num_input_ids=3
            )
            following = [*(x["start"] for x in words[1:]), 1.6]
            for word, then, time in zip(
                words, following, times[0, [4, 6, 7]].tolist(), strict=True
            ):
                errors.append(max(0, word["end"] - time, time - then))
        assert found["timestamps"]["errors"][key]["mean"] == pytest.approx(
            np.mean(errors), abs=1e-4
        )
    page = (folder / "out" / "index.html").read_text()
    assert "Word timestamps" in page
    assert "under the spectrogram" in page


@pytest.mark.parametrize("seed", range(10))
def test_our_warping_is_that_of_transformers(seed):
    scores = np.random.default_rng(seed).normal(size=(2 + seed, 3 + 7 * seed % 40))
    rows, columns = generation_whisper._dynamic_time_warping(-scores)
    assert warp(scores).tolist() == columns[np.diff(rows, prepend=-1) > 0].tolist()


def test_the_heads_are_chosen_by_the_errors_that_transformers_would_give(audited):
    queries = opened(audited[0] / "speech.jsonl")
    worker, heads = Worker(queries.model), [[0, 2], [1, 0], [1, 1]]
    attended = [
        (own, Attending(own, heads).run(worker)) for own in map(queries.conclude.args[2], range(4))
    ]
    chosen = [heads[x] for x in choose_heads(attended, 3)]
    errors = np.mean([Timing(own, [chosen, heads]).run(worker) for own, _ in attended], (0, 1))
    ours = [own.errors(0.02 * warp(x.mean(0, float))) for own, x in attended]
    assert errors[0] <= errors[1] == pytest.approx(np.mean(ours), abs=0.005)


def test_a_workspace_gets_the_same_heads_from_its_store(audited, workspace):
    folder, found = audited
    paths = f"model: {folder / 'model'}, data: {folder / 'speech.jsonl'}"
    workspace.params.write_text(
        f"sources: {{}}\nexperiments: {{}}\naudits: {{a: {{{paths}, language: en}}}}"
    )
    for out in (workspace.root / "first", workspace.root / "again"):
        audit_stage(Origins(workspace, prepare_params(workspace)), "a", out, Silent(), debug=True)
        heads = json.loads((out / "alignment_heads.json").read_text())
        assert heads == found["timestamps"]["alignment_heads"]


def test_a_word_can_be_inspected_and_a_recording_explained(audited):
    folder, _ = audited
    reply = AuditBench(folder / "out").ask(0, 4, "masked")
    assert len(reply["picture"]["regions"]) == len(reply["now"]["attention"]) == 16
    assert reply["now"]["probability"] != reply["own"]["probability"]
    shown = sdc.explain(folder / "model", folder / "0.wav", maps="last")
    assert len(shown["answers"]) == len(shown["weights"]) > 0
    assert "data:image/jpeg" in shown.page()


def opened(data, **options):
    model = load_model(MODULE, torch.device("cpu"), None, PROCESSOR)
    return open_queries(model, data, Request(Options(**{"language": "en"} | options)))


def spectrograms(queries):
    return torch.stack([x.source[0] for x in queries.batches(range(len(queries.lengths)))])


@pytest.mark.parametrize(
    "saved", [{"channels": 2}, {"rate": 44_100}, {"rate": 8_000}, {"suffix": "flac"}], ids=str
)
def test_a_recording_is_heard_alike_however_it_is_saved(tmp_path, saved):
    plain, other = (opened(write_speech(tmp_path / k, **x)) for k, x in (("a", {}), ("b", saved)))
    assert (spectrograms(plain) - spectrograms(other)).abs().mean() < 0.01


def test_a_removed_word_leaves_the_spectrogram_of_a_recording_without_it(tmp_path):
    [batch] = opened(write_speech(tmp_path / "all")).batches([1])
    [lacking] = opened(write_speech(tmp_path / "less", [x[::2] for x in transcripts()])).batches(
        [0]
    )
    left = batch.without(batch.evidence > 0).source
    assert (left - lacking.source).abs().mean() < (batch.source - lacking.source).abs().mean() / 5


def test_a_long_recording_is_cut_between_its_words(tmp_path):
    later = [x | {"start": x["start"] + 3, "end": x["end"] + 3} for x in next(transcripts())]
    queries = opened(write_speech(tmp_path, [x + later for x in transcripts()], seconds=5))
    assert queries.examples.groups.tolist() == np.repeat(range(4), 6).tolist()
    assert any("4 long recordings are cut" in x for x in queries.examples.notes)
    for example, word in enumerate(next(transcripts()) + later):
        [batch] = queries.batches([example])
        assert batch.evidence.sum() == pytest.approx(10 * (word["end"] - word["start"]), abs=1e-3)
        loudest = batch.source[0, :, : 10 * batch.sizes[0]].amax(0).view(-1, 10).mean(1)
        assert loudest[batch.evidence[0].argmax()] > 0.5


def test_silence_and_an_unknown_language_are_named(tmp_path):
    file = write_speech(tmp_path, [*transcripts(5)])
    soundfile.write(tmp_path / "2.wav", np.zeros(2 * RATE), RATE)
    assert any("1 example that is silent" in x for x in opened(file).examples.notes)
    assert any(x.startswith("The language is") for x in opened(file, language=None).examples.notes)
    with pytest.raises(InputError, match="unknown language"):
        opened(file, language="xx")
    soundfile.write(tmp_path / "3.wav", np.zeros(2 * RATE), RATE)
    with pytest.raises(InputError, match=r"has 3 usable recording.*that are silent"):
        opened(file)
    with pytest.raises(InputError, match="takes audio, which ioi is not"):
        opened("ioi")
