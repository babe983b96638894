"""Whisper, and models like it. Each word is one query, whose evidence is when it is said.

The score is the word's log-probability after the true words before it. The audit ends in the heads
that give the best timestamps.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...core.counts import counted
from ...core.errors import InputError, unknown
from ...core.settings import LEAST_EXAMPLES
from ...datasets.drawing import draw_spectrogram
from ...datasets.evidence import evidence_from_mask
from ...datasets.maps.examples import Examples
from ...datasets.maps.groups import digest_of, numbered
from ...datasets.maps.masks import EvidenceMask, spread_over
from ...datasets.marked_texts import LeftOut, Unusable
from ...datasets.marked_texts.words import joined
from ..batch import Pools, at_places
from ..checks import quiet_transformers
from ..data import open_speech
from ..decoding import DecodingBatch, by_source, examine_decoder
from ..layers import FoundLayer, Layer, list_heads
from ..methods import Need
from ..model import Model
from ..queries import QuerySet
from ..settings import SPEECH_SETS
from ..target import UNUSED, Target
from ..task import GENERATION, Architecture, Task
from ..timestamps import Transcription, time_words
from ..tokens import stack

if TYPE_CHECKING:
    from ...datasets.speech import Recording, Sound, Word

FRAMES = 10  # of the spectrogram in a segment, which is then a tenth of a second
SILENT = 1e-4  # of full scale
_LANGUAGE = re.compile(r"<\|([a-z]{2,3})\|>")


@dataclass(frozen=True, kw_only=True)
class SpeechBatch(DecodingBatch):
    """Its `source` is a log-mel spectrogram, [examples, bands, frames], with its padding."""

    tokens: Tensor  # [examples, tokens], of the transcript
    places: Tensor  # [examples, slots], of the logits that give the word

    def run_on(self, model: Model, inputs: Tensor) -> Tensor:
        output = model.module(input_features=inputs, decoder_input_ids=self.tokens, use_cache=False)
        return at_places(output.logits, self.places)

    def blanked(self, removed: Tensor) -> Tensor:
        """The spectrogram's floor is what silence gets, and padding too."""
        frames = removed.repeat_interleave(FRAMES, 1)
        frames = functional.pad(frames, (0, self.source.size(2) - frames.size(1)))
        return torch.where(frames[:, None], self.source.amin((1, 2), keepdim=True), self.source)

    def pools(self, inputs: Tensor) -> Pools:
        def of_frames(weights: Tensor) -> Tensor:
            by_frame = weights.reshape(len(weights), -1, inputs.size(2)).sum(1)
            return by_frame[:, : FRAMES * self.sizes[0]].unflatten(1, (-1, FRAMES)).sum(2)

        pools: Any = dict.fromkeys([tuple(inputs.shape[1:]), (inputs.size(2),)], of_frames)
        return pools | {(x.segments.size(1),): x.to_segments for x in self.layers[-1:]}


class Transcript(NamedTuple):
    recording: "Recording"
    tokens: list[int]
    edges: list[int]  # [words + 1], of each word among the tokens
    loudness: np.ndarray  # [segments]


class Transcribe(Task):
    name, kind, takes, heads = "transcribe", "speech", "audio", (GENERATION,)
    options, sets = ("language",), SPEECH_SETS

    @classmethod
    def allows(cls, architecture: Architecture) -> bool:
        return super().allows(architecture) and architecture.config.model_type == "whisper"

    @classmethod
    def processor_class(cls, architecture: Architecture) -> str:
        return "AutoProcessor"

    @classmethod
    def with_processor(cls, model: Model, processor: Any) -> Model:
        if not hasattr(processor, "feature_extractor"):
            raise InputError(f"{model.name}: its processor is unknown. Give it as `tokenizer=`.")
        own = processor.feature_extractor
        steps = f"{type(own).__name__}, on the channels' mean at {own.sampling_rate:,} Hz"
        return replace(model, processor=processor, preprocessing=steps)

    def open(self, data: Any) -> QuerySet:
        if self.model.processor is None:
            raise InputError(f"{self.model.name}: takes sound, and so no `transform`.")
        self._extractor = extractor = self.model.processor.feature_extractor
        self._tokenizer = self.model.processor.tokenizer
        self._step = FRAMES * extractor.hop_length / extractor.sampling_rate  # seconds
        self._spectrogram = lru_cache(4)(self._read_spectrogram)
        self._shares = lru_cache(4)(self._word_shares)
        given, left_out = open_speech(data, self.request), LeftOut()
        parts = [x for whole in given.recordings for x in whole.in_parts(extractor.chunk_length)]
        self._start, notes = self._choose_start(given.language, parts)
        self._transcripts, digest = list[Transcript](), hashlib.sha256()
        for done, part in enumerate(parts, 1):
            try:
                self._transcripts.append(self._encode(part, digest))
            except Unusable as cause:
                left_out[str(cause)].append(part.name)
            self.request.display.progress("reading", done, len(parts))
        if cut := sum(x.sound.seconds > extractor.chunk_length for x in given.recordings):
            notes.append(
                f"{counted(cut, 'long recording[s] [is|are]')} cut between words, into parts that "
                "fit."
            )
        notes = [*given.notes, *left_out.notes(), *notes]
        groups = {x.recording.group for x in self._transcripts}
        if len(groups) < (least := LEAST_EXAMPLES if self.request.has_evidence else 1):
            found = f"has {counted(len(groups), 'usable recording[s]')}, and needs {least}."
            raise InputError(" ".join([f"{given.place}: {found}", *notes]))
        return self._as_queries(given.place, notes, digest.hexdigest()[:16])

    def _as_queries(self, place: str, notes: list[str], digest: str) -> QuerySet:
        transcripts, has_evidence = self._transcripts, self.request.has_evidence
        self._words = words = [  # one that takes no time stays in the transcript, and is no query
            (source, number)
            for source, own in enumerate(transcripts)
            for number, word in enumerate(own.recording.words)
            if word.end > word.start or not has_evidence
        ]
        sources = np.array([source for source, _ in words])
        layers, lacking = examine_decoder(self.model, partial(self._batch, [0, 0]), lambda _: True)

        def batches(examples: Sequence[int]) -> Iterator[SpeechBatch]:
            return (self._batch(own, layers) for _, own in by_source(examples, sources))

        def evidence(example: int) -> EvidenceMask:
            shares = self._shares(words[example][0])[words[example][1]][None]
            return EvidenceMask(shares.shape, partial(evidence_from_mask, shares))

        def spectrogram(example: int) -> np.ndarray:
            own = transcripts[words[example][0]]
            whole = self._spectrogram(own.recording.sound)
            return draw_spectrogram(whole[:, : FRAMES * len(own.loudness)].numpy())

        def transcription(source: int) -> Transcription:
            own = transcripts[source]
            sound, said = own.recording.sound, own.recording.words
            pauses = [x.end for x in said], [*(x.start for x in said[1:]), sound.seconds]
            return Transcription(
                batch=self._batch([int(np.searchsorted(sources, source))], layers),
                frames=round(sound.seconds * FRAMES / self._step),
                frame_seconds=self._step / FRAMES,
                tokens=own.tokens,
                edges=own.edges,
                pauses=np.sort(np.transpose(pauses)),
            )

        groups = numbered(x.recording.group for x in transcripts)
        examples = Examples(
            names=[f"{transcripts[x].recording.name}, word {y + 1}" for x, y in words],
            maps={},
            evidence=evidence,
            groups=groups[sources],
            colours=spectrogram,
            salience=self._cues,
            foil=self._other_words,
            columns={"seconds": [len(transcripts[x].loudness) * self._step for x in sources]},
            is_sound=True,
            notes=[
                *notes,
                f"Each example is one word. The segments are {self._step:g} s long, and the "
                "padding is left out. The map is the decoder's cross-attention at that word.",
            ],
        )
        first = self._spectrogram(transcripts[0].recording.sound)
        digests = {"examples": digest, "preprocessing": digest_of(first.numpy()).hex()[:16]}
        return QuerySet(
            model=self.model,
            heads=list_heads(layers),
            lacking=lacking | {Need.GRID: "that is for pictures"},
            examples=examples,
            batches=batches,
            grid=lambda example: (1, len(transcripts[sources[example]].loudness)),
            lengths=sources,
            sources=sources,
            answered=np.full(len(words), has_evidence),
            decode=lambda _, tokens: self._decode(tokens),
            about={"data": place, "view": None, "measure": "log-probability", "digests": digests},
            conclude=partial(time_words, self.model, self.request, transcription, groups)
            if layers
            else None,
        )

    def _batch(self, examples: list[int], layers: Sequence[FoundLayer]) -> SpeechBatch:
        source, numbers = self._words[examples[0]][0], [self._words[x][1] for x in examples]
        own = self._transcripts[source]
        spans, count = [range(*own.edges[x : x + 2]) for x in numbers], len(own.loudness)
        tokens = torch.tensor(own.tokens[: max(x.stop for x in spans)])
        rows = stack([[x - 1 for x in span] for span in spans], -1)
        query = functional.one_hot(rows + 1, len(tokens) + 1)[..., 1:].sum(1, keepdim=True)
        spectrogram, keys = (
            self._spectrogram(own.recording.sound),
            self.model.config.max_source_positions,
        )
        segments = torch.arange(keys) * (spectrogram.size(1) // keys) // FRAMES
        shared = {"segments": segments.where(segments < count, -1)[None], "count": count}
        shared["query"] = query / query.sum(2, keepdim=True)
        return SpeechBatch(
            examples=examples,
            evidence=torch.tensor(self._shares(source)[numbers]).float(),
            sizes=[count] * len(examples),
            layers=tuple(Layer(**x._asdict(), **shared) for x in layers),
            target=Target(tokens[rows + 1].where(rows >= 0, UNUSED), in_log=True),
            source=spectrogram.expand(len(examples), -1, -1),
            tokens=tokens.expand(len(examples), -1),
            places=rows.relu(),
        )

    def _word_shares(self, source: int) -> np.ndarray:
        """Give the share of each segment that each word takes, [words, segments]."""
        own = self._transcripts[source]
        times = np.array([(x.start, x.end) for x in own.recording.words]) / self._step
        return np.diff((times[..., None] - np.arange(len(own.loudness))).clip(0, 1), axis=1)[
            :, 0
        ].round(6)

    def _other_words(self, example: int) -> np.ndarray:
        source, number = self._words[example]
        shares = self._shares(source)
        return np.where((shares.max(0) > 0) & (shares[number] == 0), shares.argmax(0) + 1, 0)

    def _cues(self, example: int) -> list[np.ndarray]:
        """A map could know how loud each moment is, and how far into the transcript its word is."""
        source, number = self._words[example]
        own = self._transcripts[source]
        places = (np.arange(len(own.loudness)) + 0.5) / len(own.loudness)
        return [own.loudness, -abs(places - (number + 0.5) / len(own.recording.words))]

    def _read_spectrogram(self, sound: "Sound") -> Tensor:
        rate = self._extractor.sampling_rate
        features = self._extractor(sound.read(rate), sampling_rate=rate, return_tensors="pt")
        return features["input_features"][0]

    def _encode(self, recording: "Recording", digest: Any) -> Transcript:
        samples = recording.sound.read(self._extractor.sampling_rate)
        if not np.isfinite(samples).all() or abs(samples).max(initial=0) < SILENT:
            raise Unusable("that [is|are] silent, or not finite")
        if not self.request.has_evidence:
            recording = replace(recording, words=self._own_words(recording.sound))
        elif all(x.start == x.end for x in recording.words):
            raise Unusable("with no word that takes any time")
        tokens, edges, before = [*self._start], [len(self._start)], ""
        for word in (x.word for x in recording.words):
            spaced = joined(before or word, word)[len(before or word) :]
            own = self._tokenizer.encode(spaced, add_special_tokens=False)
            if {*own} & {*self._tokenizer.all_special_ids} or not own:
                raise Unusable("with a word that the model's tokens cannot spell")
            tokens, before = [*tokens, *own], word
            edges.append(len(tokens))
        if not len(self._start) < len(tokens) < self.model.config.max_target_positions:
            raise Unusable("whose transcript is empty, or longer than the model's window")
        digest.update(digest_of(samples.astype(np.float16)) + repr(recording.words).encode())
        size = FRAMES * self._extractor.hop_length
        power = np.pad(samples**2, (0, -len(samples) % size)).reshape(-1, size).mean(1)
        count = self._extractor.nb_max_frames // FRAMES
        return Transcript(recording, tokens, edges, np.log(power[:count] + SILENT**2))

    @torch.no_grad()
    def _own_words(self, sound: "Sound") -> list["Word"]:
        from ...datasets.speech import Word

        module: Any = self.model.module
        started = torch.tensor([self._start], device=self.model.device)
        features = self._spectrogram(sound)[None].to(started.device)
        most = module.config.max_target_positions // 2  # as Whisper's own decoder has it
        with quiet_transformers():
            [said] = module.generate(features, decoder_input_ids=started, max_new_tokens=most)
        return [Word(x, 0, 0) for x in self._decode(said, skip_special_tokens=True).split()]

    def _decode(self, tokens: Any, **options: bool) -> str:
        return self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False, **options).strip()

    def _choose_start(
        self, known: str | None, parts: Sequence["Recording"]
    ) -> tuple[list[int], list[str]]:
        """Give the decoder's tokens before the transcript, and a note on the language."""
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

        module: Any = self.model.module
        tokens, asked = self._tokenizer.get_added_vocab(), self.request.options.language
        start, settings = module.config.decoder_start_token_id, module.generation_config
        if "<|notimestamps|>" not in tokens:
            raise InputError(f"{self.model.name}: its tokeniser is not Whisper's.")
        if getattr(settings, "is_multilingual", True) is False:
            if asked and asked.lower() not in ("en", "english"):
                raise InputError(f"--language: {self.model.name} knows only English.")
            return [start, tokens["<|notimestamps|>"]], []
        languages = {x[1]: tokens[x[0]] for x in map(_LANGUAGE.fullmatch, tokens) if x}
        code = asked or known or getattr(settings, "language", None) or self._hear(languages, parts)
        code = code.strip("<|>").lower()
        if (code := TO_LANGUAGE_CODE.get(code, code)) not in languages:
            raise InputError(f"--language: {unknown('language', code, sorted(languages))}")
        own = [start, languages[code], tokens["<|transcribe|>"], tokens["<|notimestamps|>"]]
        return own, [f"The language is {code}."]

    @torch.no_grad()
    def _hear(self, languages: dict[str, int], parts: Sequence["Recording"]) -> str:
        """Ask the model for the language of a few recordings, as it asks itself."""
        model, heard = self.model, set[str]()
        start = torch.tensor([[model.config.decoder_start_token_id]], device=model.device)
        for part in (parts[x] for x in spread_over(len(parts), LEAST_EXAMPLES)):
            if abs(part.sound.read(self._extractor.sampling_rate)).max(initial=0) >= SILENT:
                features = self._spectrogram(part.sound)[None].to(model.device)
                logits = model.module(input_features=features, decoder_input_ids=start).logits
                heard.add([*languages][logits[0, 0, [*languages.values()]].argmax()])
        if len(heard) > 1:
            cause = f"hears {' and '.join(sorted(heard))}. Name the language with --language"
            raise InputError(f"{model.name}: {cause}.")
        return next(iter(heard), "en")
