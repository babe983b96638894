"""Recordings with the time of each word: rows of any table, Praat's TextGrids, or spoken digits."""

import io
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from ..core.counts import counted
from ..core.errors import InputError, unknown
from ..core.names import as_text, within_their_folder
from .boxes import FEW
from .documents import check_tree
from .maps.columns import plain
from .marked_texts import LeftOut, Unusable, files
from .records import Columns, MissingColumn, as_rows, fields_of
from .speech import Recording, Recordings, Sound, Word
from .walk import walk

KEYS = ("audio", "words", "id", "group")
SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".aiff", ".aif")
SLACK = 0.05  # seconds, by which a word may reach into the next, or past the recording's end
MAX_RATE, MAX_GRID_BYTES = 384_000, 2**26
PAUSES = ("", "sil", "sp", "<sil>", "<eps>", "<p:>")  # as forced aligners label them
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
JOINED, DIGIT_RATE = 6, 16_000  # digits in a recording, and its hertz
# In seconds. With short pauses alone, a word's place in the transcript would give its time away.
SHORT_PAUSE, LONG_PAUSE, LONG_PAUSES = (0.05, 0.4), (1.0, 3.0), 2
_DIGIT = re.compile(r"(\d)_([^_]+)_\d+\.wav", re.IGNORECASE)


def open_recordings(data: Any, columns: Columns) -> Recordings:
    """`data` is a table's file, a folder of TextGrids or of spoken digits, or rows in memory."""
    if not isinstance(data, str | os.PathLike):
        rows = files.numbered(as_rows(data))
        return _collect(
            "examples", ((k, partial(_read_row, k, x, columns, Path())) for k, x in rows)
        )
    if (path := Path(data).expanduser()).is_file():
        rows = files.open_records(path, columns, ("audio",))()
        readers = ((k, partial(_read_row, k, x, columns, path.parent)) for k, x in rows)
        return _collect(str(path), readers)
    found = sorted(walk(path, strict=True))
    if grids := [x for x in found if x.suffix.lower() == ".textgrid"]:
        sounds = defaultdict(list)
        for file in (x for x in found if x.suffix.lower() in SUFFIXES):
            sounds[file.stem].append(file)
        read = partial(_read_grid, root=path, tier=columns.get("words"))
        return _collect(str(path), ((x.name, partial(read, x, sounds[x.stem])) for x in grids))
    if digits := [x for x in found if _DIGIT.fullmatch(x.name)]:
        return _join_digits(str(path), digits)
    raise InputError(
        f"{path}: has no words' times. Put a TextGrid beside each recording, or give a JSON Lines "
        "file with `audio` and `words`."
    )


def open_sound(given: Any, place: object) -> Sound:
    """It takes a path, or as Hugging Face has them, a file's bytes or an array with its rate."""
    if isinstance(given, Mapping) and "array" in given:
        samples = np.asarray(given["array"], np.float32)
        if samples.ndim != 1 or not isinstance(rate := given.get("sampling_rate"), int):
            raise InputError(f"{place}: audio needs an `array` of one axis, and `sampling_rate`.")
        return _checked(_of_samples(samples, rate), place) if rate > 0 else _checked(None, place)
    source = given.get("bytes") or given.get("path") if isinstance(given, Mapping) else given
    if not isinstance(source, bytes) and not (source and Path(source).is_file()):
        raise InputError(f"{place}: no such file.")

    def frames(start: int, stop: int) -> np.ndarray:
        with _reading(source, place) as file:
            file.seek(start)
            return file.read(stop - start, "float32", always_2d=True)

    with _reading(source, place) as file:
        return _checked(Sound(file.samplerate, file.frames / file.samplerate, frames), place)


def _checked(sound: Sound | None, place: object) -> Sound:
    if not (sound and sound.seconds and sound.rate <= MAX_RATE):
        raise InputError(f"{place}: is empty, or its sample rate is not up to {MAX_RATE:,} Hz.")
    return sound


def _of_samples(samples: np.ndarray, rate: int) -> Sound:
    return Sound(rate, len(samples) / rate, lambda start, stop: samples[start:stop, None])


@contextmanager
def _reading(source: Any, place: object) -> Iterator[soundfile.SoundFile]:
    try:
        opened = io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb")  # noqa: SIM115
        with opened, soundfile.SoundFile(opened) as file:
            yield file
    except (soundfile.SoundFileError, OSError) as error:
        raise InputError(f"{place}: is damaged, or is not WAV, FLAC, Ogg, MP3 or AIFF.") from error


def _collect(place: str, readers: Iterable[tuple[str, Callable[[], Recording]]]) -> Recordings:
    """Damaged ones are left out, up to one in twenty."""
    kept, left_out, damaged, count = [], LeftOut(), [], 0
    for count, (where, read) in enumerate(readers, 1):  # noqa: B007
        try:
            kept.append(_in_order(read()))
        except Unusable as cause:
            left_out[str(cause)].append(where)
        except files.Damaged as cause:
            damaged.append(f"{where}: {cause}.")
        except (InputError, MissingColumn) as error:
            damaged.append(str(error) if str(error).startswith(where) else f"{where}: {error}")
    if len(damaged) > max(1, FEW * count) or (damaged and not kept):
        raise InputError(f"{place}, {damaged[0]}")
    names = within_their_folder([x.name for x in kept])
    kept = [replace(x, name=name) for x, name in zip(kept, names, strict=True)]
    notes = [
        f"Left out {counted(len(damaged), 'damaged example[s]')}. The first is {x}"
        for x in damaged[:1]
    ]
    return Recordings(place=place, recordings=kept, notes=[*notes, *left_out.notes()])


def _in_order(recording: Recording) -> Recording:
    """The times say in which order the words are said, however they are listed."""
    words = [replace(x, word=as_text(x.word).strip()) for x in recording.words]
    words = sorted((x for x in words if x.word.lower() not in PAUSES), key=lambda x: x.start)
    if not words:
        raise Unusable("with no word")
    for x in words:
        if not 0 <= x.start <= x.end <= recording.sound.seconds + SLACK:
            raise files.Damaged(
                f"“{x.word:.40}” is said from {x.start:g} to {x.end:g}, in a recording of "
                f"{recording.sound.seconds:.2f} seconds. Give each start and end in seconds"
            )
    if any(x.end - y.start > SLACK + 1e-9 and y.end > y.start for x, y in pairwise(words)):
        raise Unusable("whose words overlap, so that their order is unclear")
    return replace(recording, words=words)


def _read_row(where: str, row: Any, columns: Columns, folder: Path) -> Recording:
    is_mapping = isinstance(row, Mapping)
    fields = fields_of(row, columns, where) if is_mapping else files.as_fields(row, columns, where)
    if not {"audio", "words"} <= {*fields}:
        found = ", ".join([*fields][:12]) or "none"
        raise files.Damaged(f"needs `audio` and `words`; it has {found}. Name yours with --columns")
    audio, words, name = fields["audio"], fields["words"], files.string_field(fields, "id")
    if isinstance(audio, str | os.PathLike):
        audio, name = folder / Path(audio).expanduser(), name or as_text(os.fspath(audio))
    elif not isinstance(audio, Mapping):
        raise files.Damaged(f"its audio must be a file's path, not {audio!r:.40}")
    words = files.from_cell(words.strip(), "") if isinstance(words, str) else words
    if isinstance(words, list | tuple | np.ndarray):
        words = [fields_of(x, {}, where) if isinstance(x, Mapping) else x for x in words]
    return Recording(
        name=name or where,
        sound=open_sound(audio, audio.name if isinstance(audio, Path) else where),
        words=check_tree(words, list[Word], Path(where), "words"),
        group=files.string_field(fields, "group")
        or str(audio if isinstance(audio, Path) else where),
    )


def _read_grid(file: Path, sounds: Sequence[Path], root: Path, tier: str | None) -> Recording:
    from praatio import textgrid

    if len(sounds := [x for x in sounds if x.parent == file.parent] or sounds) != 1:
        raise files.Damaged(f"needs one recording named {file.stem}, and has {len(sounds)}")
    if file.stat().st_size > MAX_GRID_BYTES:
        raise files.Damaged(f"is over the limit of {MAX_GRID_BYTES >> 20} MiB")
    try:
        grid = textgrid.openTextgrid(str(file), False, "silence", "rename")
    except Exception as error:  # its parser raises many kinds
        raise files.Damaged("is damaged, or is no TextGrid in UTF-8 or UTF-16") from error
    tiers = {x.name: x for x in grid.tiers if isinstance(x, textgrid.IntervalTier)}
    chosen = [x for x in tiers if plain(x) in ([plain(tier)] if tier else ["words", "word"])]
    if len(chosen := chosen or ([] if tier else [*tiers])) != 1:
        cause = unknown("tier", tier, tiers) if tier else f"has the tiers {', '.join(tiers)}."
        raise files.Damaged(f"{cause} Name that of the words with --columns words=NAME")
    name = as_text(sounds[0].relative_to(root).as_posix())
    words = [Word(x[-1], float(x[0]), float(x[1])) for x in tiers[chosen[0]].entries]
    return Recording(
        name=name, sound=open_sound(sounds[0], sounds[0].name), words=words, group=name
    )


def _join_digits(place: str, found: Sequence[Path]) -> Recordings:
    """Each recording joins one speaker's digits with random pauses, and no digit is used twice."""
    random, by_speaker, recordings = np.random.default_rng(0), defaultdict(list), []
    for file in found:
        by_speaker[file.name.split("_")[1]].append(file)
    for speaker, own in by_speaker.items():
        order = random.permutation(len(own))[: len(own) // JOINED * JOINED].reshape(-1, JOINED)
        for number, chosen in enumerate(order):
            short = random.uniform(*SHORT_PAUSE, JOINED + 1 - LONG_PAUSES)
            seconds = random.permutation([*short, *random.uniform(*LONG_PAUSE, LONG_PAUSES)])
            pauses = np.rint(seconds * DIGIT_RATE).astype(int)
            pieces, words = [np.zeros(pauses[0], np.float32)], []
            for file, pause in zip((own[x] for x in chosen), pauses[1:], strict=True):
                start, samples = sum(map(len, pieces)), open_sound(file, file).read(DIGIT_RATE)
                times = start / DIGIT_RATE, (start + len(samples)) / DIGIT_RATE
                words.append(Word(DIGITS[int(file.name[0])], *times))
                pieces += [samples, np.zeros(pause, np.float32)]
            name, sound = f"{speaker}-{number}", _of_samples(np.concatenate(pieces), DIGIT_RATE)
            recordings.append(Recording(name=name, sound=sound, words=words, group=name))
    note = (
        f"Each recording joins {JOINED} of the Free Spoken Digit Dataset's with random pauses. "
        f"They are by {counted(len(by_speaker), 'speaker[s]')}, and the intervals hold for those "
        "alone."
    )
    return Recordings(place=place, recordings=recordings, notes=[note], language="en")
