"""Choose a speech model's alignment heads, and measure the timestamps that they give.

transformers gives one time between each word and the next. Its error is how far it lies from the
true pause there, which in running speech has no length.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..datasets.maps.masks import spread_over
from ..metrics.intervals import UNBOUNDED, Measurement, within
from ..metrics.map_sets import choosing_part
from .checks import quiet_transformers
from .decoding import DecodingBatch, skipping_encoder
from .model import Model
from .task import Request
from .worker import Worker

COUNTS = (2, 4, 6, 8, 12, 16)  # of heads, among which we choose
TIMED = 48  # recordings that choose that count, and as many on which it is tested

Heads = list[list[int]]


@dataclass(frozen=True, kw_only=True)
class Timing:
    """This times one true transcript with each list of heads, and gives [words, lists] errors."""

    batch: DecodingBatch  # of any one of its words
    frames: int  # of the spectrogram, before the padding
    tokens: list[int]
    edges: list[int]  # [words + 1], of each word among the tokens
    pauses: np.ndarray  # [words, 2], when the pause after each word starts and ends
    candidates: Sequence[Heads] = ()

    @torch.no_grad()
    def run(self, worker: Worker) -> np.ndarray:
        batch = self.batch.to(worker.model.device)
        with skipping_encoder(batch.encode(worker.model)):
            times = [self._ends(worker.model.module, batch.source, x) for x in self.candidates]
        ends = np.transpose(times)
        return abs(ends - ends.clip(self.pauses[:, :1], self.pauses[:, 1:]))

    def _ends(self, module: Any, spectrogram: Tensor, heads: Heads) -> np.ndarray:
        """As in the pipeline, the model first writes the time 0, which follows `notimestamps`."""
        from transformers import GenerationConfig

        config, (*started, untimed) = module.config, self.tokens[: self.edges[0]]
        forced = [*started, untimed + 1, *self.tokens[self.edges[0] :], config.eos_token_id]
        ids = {x: getattr(config, x) for x in ("decoder_start_token_id", "eos_token_id")}
        is_sound = torch.arange(spectrogram.size(2), device=spectrogram.device) < self.frames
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
        return output["token_timestamps"][0].cpu().numpy()[np.array(self.edges[1:]) - 1]


def time_words(
    model: Model,
    request: Request,
    timing: Callable[[int], Timing],
    groups: np.ndarray,
    heads: pd.DataFrame,
) -> dict[str, Any]:
    """The half of the recordings that ranked the heads chooses their count. The other tests it.

    `groups` has each recording's, and `heads` is the audit's table of them.
    """

    def errors(part: np.ndarray, candidates: Sequence[Heads]) -> pd.DataFrame:
        chosen, tables = np.flatnonzero(part)[spread_over(part.sum(), TIMED)].tolist(), {}
        pieces = (replace(timing(x), candidates=candidates) for x in chosen)
        for recording, found in zip(chosen, request.runner_of(model)(pieces), strict=True):
            tables[recording] = pd.DataFrame(found)
            request.display.progress("timestamps", len(tables), len(chosen))
        return pd.concat(tables).droplevel(1)

    def measured(scores: pd.Series) -> dict[str, Any]:
        table = pd.DataFrame({"score": scores.to_numpy(), "group": groups[scores.index], "seed": 0})
        bounds = UNBOUNDED if scores.name == "difference" else (0, np.inf)
        return within(Measurement.of(table, "score").estimate(), bounds)

    ranked = heads.sort_values("choosing_mass", ascending=False)[["layer", "head"]]
    ranked, choosing = ranked.to_numpy().tolist(), choosing_part(groups)
    candidates = [ranked[:x] for x in sorted({min(x, len(ranked)) for x in COUNTS})]
    lists = {"ours": sorted(candidates[errors(choosing, candidates).mean().to_numpy().argmin()])}
    settings = getattr(model.module, "generation_config", None)
    own = [[*x] for x in getattr(settings, "alignment_heads", None) or ()]
    if own and all(x in ranked for x in own):  # a distilled model may still list its teacher's
        lists["own"] = own
    table = errors(~choosing, [*lists.values()]).set_axis([*lists], axis=1)
    if "own" in lists:
        table["difference"] = table["ours"] - table["own"]
    found = {"alignment_heads": lists["ours"], "own_heads": own, "recordings": len({*table.index})}
    return {"timestamps": found | {"errors": {x: measured(table[x]) for x in table.columns}}}
