"""A tiny random Whisper that hears two seconds, and recordings of tones for it."""

import json

import numpy as np
import soundfile
import transformers

from architectures import sharpened, small, word_tokenizer

SPECIAL = ["<|en|>", "<|de|>", "<|transcribe|>", "<|notimestamps|>", "<|0.00|>"]
RATE = 16_000


def whisper():
    tokenizer = word_tokenizer()
    tokenizer.add_tokens(SPECIAL, special_tokens=True)
    sizes = {"max_source_positions": 100, "max_target_positions": 24, "num_mel_bins": 20}
    tokens = {"decoder_start_token_id": 1, "begin_suppress_tokens": None}
    config = small("whisper", vocab_size=len(tokenizer), **sizes, **tokens)
    module = sharpened(lambda: transformers.WhisperForConditionalGeneration(config))
    extractor = transformers.WhisperFeatureExtractor(20, chunk_length=2)
    return module, transformers.WhisperProcessor(extractor, tokenizer)


def say(words, seconds, rate=RATE):
    """Each word is a tone of its own, which swells and fades."""
    times = np.arange(round(seconds * rate)) / rate
    samples = np.zeros(len(times))
    for word in words:
        phase = ((times - word["start"]) / (word["end"] - word["start"])).clip(0, 1)
        pitch = 200 + 50 * int(word["word"].split()[0][1:])
        samples += 0.4 * np.sin(np.pi * phase) * np.sin(2 * np.pi * pitch * times)
    return samples


def transcripts(count=4):
    """The second word of each has two tokens."""
    random = np.random.default_rng(0)
    for _ in range(count):
        times = (np.arange(6) * 0.25 + random.uniform(0, 0.2, 6)).round(2).reshape(3, 2).tolist()
        said = [f"w{x}" for x in random.choice(40, 4, replace=False)]
        yield [
            {"word": word, "start": start, "end": end}
            for word, (start, end) in zip(
                [said[0], " ".join(said[1:3]), said[3]], times, strict=True
            )
        ]


def write_speech(folder, every=None, seconds=1.6, rate=RATE, suffix="wav", channels=1):
    folder.mkdir(parents=True, exist_ok=True)
    rows = [{"audio": f"{n}.{suffix}", "words": x} for n, x in enumerate(every or transcripts())]
    for row in rows:
        samples = say(row["words"], seconds, rate)[:, None] * ([1], [1.5, 0.5])[channels - 1]
        soundfile.write(folder / row["audio"], samples, rate)
    (file := folder / "speech.jsonl").write_text("".join(f"{json.dumps(x)}\n" for x in rows))
    return file
