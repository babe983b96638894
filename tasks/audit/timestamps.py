"""Choose a speech model's alignment heads, and measure the timestamps that they give.

transformers gives one time between each word and the next. Its error is how far it lies from the
true pause there, which in running speech has no length.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.ndimage import median_filter
from torch import Tensor

from ...models.shared.probe import Probe
from ..datasets.maps.masks import spread_over
from ..metrics.intervals import UNBOUNDED, Measurement, within
from ..metrics.map_sets import choosing_part
from .checks import quiet_transformers
from .decoding import DecodingBatch, skipping_encoder
from .model import Model
from .task import Request
from .worker import Piece, Worker

FRAMES_PER_KEY = 2  # of the spectrogram, for each of the encoder's tokens
CANDIDATES = 12  # the heads with most mass, among which we choose
TIMED = 48  # recordings that choose among those, and as many on which the choice is tested

Heads = list[list[int]]


@dataclass(frozen=True, kw_only=True)
class Transcription:
    """This is one recording with its true transcript."""

    batch: DecodingBatch  # of any one of its words
    frames: int  # of the spectrogram, before the padding
    frame_seconds: float
    tokens: list[int]
    edges: list[int]  # [words + 1], of each word among the tokens
    pauses: np.ndarray  # [words, 2], when the pause after each word starts and ends

    @property
    def timed_tokens(self) -> list[int]:
        """As in the pipeline, the model first writes the time 0, which follows `notimestamps`."""
        return [x + (n == self.edges[0] - 1) for n, x in enumerate(self.tokens)]

    def errors(self, ends: np.ndarray) -> np.ndarray:
        """Each token's time, from the time 0 on -> each word's error."""
        own = ends[np.subtract(self.edges[1:], self.edges[0])]
        return abs(own - own.clip(*self.pauses.T))


@dataclass(frozen=True)
class Attending:
    """Give those heads' weights as transformers smooths them, [heads, tokens, keys]."""

    own: Transcription
    heads: Heads

    @torch.no_grad()
    def run(self, worker: Worker) -> np.ndarray:
        model, batch, by_call = worker.model, self.own.batch.to(worker.device), {}
        tokens = torch.tensor([self.own.timed_tokens], device=worker.device)
        with skipping_encoder(batch.encode(model)), Probe(by_call.__setitem__):
            model.module(input_features=batch.source, decoder_input_ids=tokens, use_cache=False)
        calls = {x.number: by_call[x.call].with_heads(x.heads) for x in batch.layers}
        rows, keys = slice(self.own.edges[0] - 1, None), self.own.frames // FRAMES_PER_KEY
        weights = torch.stack(
            [calls[x].weights(rows)[0, y, :, :keys] for x, y in self.heads]
        ).float()
        scores = (weights - weights.mean(1, True)) / weights.std(1, False, True).clamp(min=1e-30)
        width = 1, 1, model.config.median_filter_width
        return median_filter(scores.cpu().numpy(), width, mode="mirror").astype(np.float16)


@dataclass(frozen=True)
class Timing:
    """Let transformers time the transcript with each list of heads. Give [words, lists] errors."""

    own: Transcription
    lists: Sequence[Heads]

    @torch.no_grad()
    def run(self, worker: Worker) -> np.ndarray:
        batch = self.own.batch.to(worker.device)
        with skipping_encoder(batch.encode(worker.model)):
            times = [self._ends(worker.model.module, batch.source, x) for x in self.lists]
        return np.transpose([*map(self.own.errors, times)])

    def _ends(self, module: Any, spectrogram: Tensor, heads: Heads) -> np.ndarray:
        from transformers import GenerationConfig

        config, (*started, untimed) = module.config, self.own.tokens[: self.own.edges[0]]
        forced = [*self.own.timed_tokens, config.eos_token_id]
        ids = {x: getattr(config, x) for x in ("decoder_start_token_id", "eos_token_id")}
        is_sound = torch.arange(spectrogram.size(2), device=spectrogram.device) < self.own.frames
        with ExitStack() as restore, quiet_transformers():
            restore.callback(module.set_attn_implementation, config._attn_implementation)
            restore.callback(setattr, module, "generation_config", module.generation_config)
            module.generation_config = GenerationConfig(  # its own would forbid some tokens
                **ids,
                pad_token_id=config.eos_token_id,
                no_timestamps_token_id=untimed,
                max_length=len(forced),
                alignment_heads=heads,
            )
            output = module.generate(
                spectrogram,
                attention_mask=is_sound[None].long(),
                decoder_input_ids=torch.tensor([started], device=spectrogram.device),
                prefix_allowed_tokens_fn=lambda _, said: [forced[len(said)]],
                return_token_timestamps=True,
                force_unique_generate_call=True,
            )
        return output["token_timestamps"][0][len(started) :].cpu().numpy()


def warp(scores: np.ndarray) -> np.ndarray:
    """Give the column at which each row starts, on the best path down and to the right.

    This is the dynamic time warping of transformers, a whole row at a time.
    """
    columns, costs, steps = np.arange(scores.shape[1]), -scores[0].cumsum(), []
    for row in -scores[1:]:
        diagonal, sums = np.append(np.inf, costs[:-1]), row.cumsum()
        entering = np.minimum(diagonal, costs) - (sums - row)
        best = np.minimum.accumulate(entering)
        steps.append((np.maximum.accumulate(columns * (entering == best)), diagonal < costs))
        costs = sums + best
    column, starts = columns[-1], []
    for entries, is_diagonal in reversed(steps):
        starts.append(entries[column])
        column = starts[-1] - is_diagonal[starts[-1]]
    return np.array([0, *reversed(starts)])


def choose_heads(attended: Sequence[tuple[Transcription, np.ndarray]], count: int) -> list[int]:
    """Drop one head at a time, whichever helps most, and keep the best set on the way.

    Mass alone does not tell: a head may cover a word well, and yet mark its start badly.
    """

    def error(heads: list[int]) -> float:
        times = ((x, warp(y[heads].mean(0, float)) * FRAMES_PER_KEY) for x, y in attended)
        return np.concatenate([x.errors(frames * x.frame_seconds) for x, frames in times]).mean()

    sets = [[*range(count)]]
    while len(last := sets[-1]) > 1:
        sets.append(min(([x for x in last if x != y] for y in reversed(last)), key=error))
    return min(sets, key=error)


def time_words(
    model: Model,
    request: Request,
    transcription: Callable[[int], Transcription],
    groups: np.ndarray,
    heads: pd.DataFrame,
) -> dict[str, Any]:
    """The half of the recordings that ranked the heads chooses among them. The other tests that.

    `groups` has each recording's, and `heads` is the audit's table of them.
    """

    def run(part: np.ndarray, piece: Callable[[Transcription], Piece]) -> Iterable[tuple[int, Any]]:
        chosen = np.flatnonzero(part)[spread_over(part.sum(), TIMED)].tolist()
        results = request.runner_of(model)(piece(transcription(x)) for x in chosen)
        for done, found in enumerate(zip(chosen, results, strict=True), 1):
            request.display.progress("timestamps", done, len(chosen))
            yield found

    def measured(scores: pd.Series) -> dict[str, Any]:
        table = pd.DataFrame({"score": scores.to_numpy(), "group": groups[scores.index], "seed": 0})
        bounds = UNBOUNDED if scores.name == "difference" else (0, np.inf)
        return within(Measurement.of(table, "score").estimate(), bounds)

    ranked = heads.sort_values("choosing_mass", ascending=False)[["layer", "head"]]
    ranked, choosing = ranked.to_numpy().tolist(), choosing_part(groups)
    attended = run(choosing, lambda x: Attending(x, ranked[:CANDIDATES]))
    chosen = choose_heads([(transcription(k), x) for k, x in attended], len(ranked[:CANDIDATES]))
    lists = {"ours": sorted(ranked[x] for x in chosen)}
    settings = getattr(model.module, "generation_config", None)
    own = [[*x] for x in getattr(settings, "alignment_heads", None) or ()]
    if own and all(x in ranked for x in own):  # a distilled model may still list its teacher's
        lists["own"] = own
    timed = run(~choosing, lambda x: Timing(x, [*lists.values()]))
    table = pd.concat({k: pd.DataFrame(x, columns=[*lists]) for k, x in timed}).droplevel(1)
    if "own" in lists:
        table["difference"] = table["ours"] - table["own"]
    found = {"alignment_heads": lists["ours"], "own_heads": own, "recordings": len({*table.index})}
    return {"timestamps": found | {"errors": {x: measured(table[x]) for x in table.columns}}}
