"""Recordings and their words' times, as people save them."""

import json

import numpy as np
import pandas as pd
import pytest
import soundfile
from praatio import textgrid

from sdc.tasks.core.errors import InputError
from sdc.tasks.datasets.recordings import DIGITS, Recording, Sound, Word, open_recordings
from speech import transcripts, write_speech

EXPECTED = [[Word(**x) for x in own] for own in transcripts()]


def words_of(data, **columns):
    return [x.words for x in open_recordings(data, columns).recordings]


def rewritten(folder, change):
    file = write_speech(folder)
    rows = [change(json.loads(x)) for x in file.read_text().splitlines()]
    file.write_text("\r\n\r\n".join(map(json.dumps, rows)), "utf-8-sig")
    return file


def write_grids(folder, tiers, layout="long_textgrid", encoding="utf-8"):
    write_speech(folder).unlink()
    for number, words in enumerate(transcripts()):
        grid, file = textgrid.Textgrid(), folder / f"{number}.TextGrid"
        for name in tiers:
            own = [(x["start"], x["end"], x["word"] if name != "phones" else "a") for x in words]
            grid.addTier(textgrid.IntervalTier(name, [*own, (1.55, 1.6, "sil")], 0, 1.6))
        grid.save(str(file), layout, includeBlankSpaces=True)
        file.write_text(file.read_text("utf-8"), encoding)
    return folder


def test_a_table_gives_the_same_words_in_any_form(tmp_path):
    def untidy(row):
        words = [
            {"Word": f" {x['word']}", "START": str(x["start"]), "end": x["end"], "p": 1}
            for x in row["words"]
        ]
        return {"File": row["audio"], "Words": words[::-1]}

    assert words_of(rewritten(tmp_path, untidy), audio="file") == EXPECTED
    table = pd.read_json(write_speech(tmp_path), lines=True, precise_float=True)
    table.to_csv(tmp_path / "speech.csv", sep=";")
    table["audio"] = [{"bytes": (tmp_path / x).read_bytes(), "path": x} for x in table["audio"]]
    table.to_parquet(tmp_path / "speech.parquet")
    for data in (tmp_path / "speech.csv", tmp_path / "speech.parquet", table):
        assert words_of(data) == EXPECTED


@pytest.mark.parametrize(
    ("layout", "encoding"), [("long", "utf-8"), ("short", "utf-16"), ("long", "utf-8-sig")]
)
def test_textgrids_give_the_same_words(tmp_path, layout, encoding):
    assert (
        words_of(write_grids(tmp_path, ["phones", "Words"], f"{layout}_textgrid", encoding))
        == EXPECTED
    )


def test_the_tier_of_words_is_not_guessed(tmp_path):
    with pytest.raises(InputError, match=r"has the tiers ORT, phones\. Name that of the words"):
        words_of(write_grids(tmp_path, ["ORT", "phones"]))
    assert words_of(tmp_path, words="ort") == EXPECTED
    (tmp_path / "1.TextGrid").write_text("nothing")
    (tmp_path / "2.wav").unlink()
    with pytest.raises(InputError, match=r"1\.TextGrid: is damaged"):
        words_of(tmp_path, words="ort")


def each_word(**changes):
    return lambda row: (
        row | {"words": [x | {k: f(x) for k, f in changes.items()} for x in row["words"]]}
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (each_word(start=lambda x: 1000 * x["start"], end=lambda x: 1000 * x["end"]), "in seconds"),
        (each_word(end=lambda x: x["end"] - x["start"]), "Give each start and end in seconds"),
        (each_word(start=lambda _: None), r"line 1: words\[0\]\.start: is missing"),
        (lambda row: row | {"audio": "gone.wav"}, r"line 1: gone\.wav: no such file"),
        (lambda row: row | {"audio": "speech.jsonl"}, "is damaged, or is not WAV"),
        (lambda row: {"audio": row["audio"], "text": "w1"}, "needs `audio` and `words`"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        words_of(rewritten(tmp_path, change))


def test_an_accent_is_joined_to_its_letter_as_in_the_models_tokens(tmp_path):
    [[word, *_], *_] = words_of(rewritten(tmp_path, each_word(word=lambda _: "cafe\u0301")))
    assert word.word == "caf\u00e9"


def test_words_may_overlap_only_a_little(tmp_path):
    def overlapping(row):
        first, second, last = row["words"]
        reach = 0.03 if row["audio"] != "1.wav" else 0.1
        return row | {"words": [first | {"end": second["start"] + reach}, second, last]}

    found = open_recordings(rewritten(tmp_path, overlapping), {})
    assert [x.name for x in found.recordings] == ["0.wav", "2.wav", "3.wav"]
    assert "1 example whose words overlap" in found.notes[0]


@pytest.mark.parametrize("seed", range(20))
def test_the_parts_of_a_long_recording_hold_each_word_once_at_its_own_time(seed):
    times = np.random.default_rng(seed).exponential([4, 0.5], (40, 2)).cumsum().reshape(-1, 2)
    words = [Word(str(n), *x) for n, x in enumerate(times)]
    clock = Sound(1000, times.max() + 3, lambda start, stop: np.arange(start, stop)[:, None] / 1000)
    parts = [*Recording(name="talk", sound=clock, words=words, group="").in_parts(30)]
    assert [x.word for part in parts for x in part.words] == [x.word for x in words]
    for part in parts:
        assert part.words[-1].end <= part.sound.seconds + 1e-9 <= 30 + 1e-6
        for word in part.words:
            heard = part.sound.read(1000)[0] + word.start
            assert heard == pytest.approx(words[int(word.word)].start, abs=0.002)


def test_joined_digits_have_exact_times(tmp_path):
    for digit, take in np.ndindex(10, 3):  # each is a level that is held for a time of its own
        soundfile.write(
            tmp_path / f"{digit}_ann_{take}.wav",
            np.full(2000 + 99 * take, 0.05 * (digit + 1)),
            8000,
        )
    found = open_recordings(tmp_path, {})
    assert (len(found.recordings), found.language) == (5, "en")
    for recording in found.recordings:
        samples = recording.sound.read(16_000)
        for word in recording.words:
            span = slice(round(16_000 * word.start), round(16_000 * word.end))
            level = 0.05 * (DIGITS.index(word.word) + 1)
            assert np.median(samples[span]) == pytest.approx(level, abs=0.001)
            samples[span] = 0
        assert not samples.any()
