"""Beam search, for any model that writes word by word."""

from collections.abc import Callable

import torch
from torch import Tensor

from .words import END, PAD, UNKNOWN

State = tuple[Tensor, ...]  # each [batch × beam, ...], with an example's beams together
Step = Callable[[State, Tensor, int], tuple[State, Tensor]]  # (state, last words, place) -> logits


def words_before(words: Tensor) -> Tensor:
    return torch.nn.functional.pad(words[:, :-1], (1, 0), value=END)


def sayable(logits: Tensor) -> Tensor:
    """A caption never holds padding or the unknown word."""
    return logits.index_fill(-1, logits.new_tensor([PAD, UNKNOWN], dtype=torch.long), -torch.inf)


def beam_search(step: Step, state: State, beam: int, max_words: int) -> Tensor:
    """The likeliest caption found, [batch, max_words + 1]: one word or more, END, then PAD.

    A finished caption keeps its place in the beam and its score, with no reward for length.
    """
    batch, device = len(state[0]) // beam, state[0].device
    scores = torch.full((batch, beam), -torch.inf, device=device)
    scores[:, 0] = 0  # the beams start alike, so only one may branch
    words = torch.full((batch * beam, max_words + 1), PAD, device=device)
    last = torch.full((batch * beam,), END, device=device)
    ended = torch.zeros_like(last, dtype=torch.bool)
    firsts = torch.arange(batch, device=device)[:, None] * beam
    for place in range(max_words + 1):
        state, logits = step(state, last, place)
        choices = sayable(logits.float().log_softmax(-1))
        if place == 0:
            choices[:, END] = -torch.inf
        if place == max_words:
            choices[:, END + 1 :] = -torch.inf
        choices[ended] = -torch.inf
        choices[ended, PAD] = 0
        scores, picks = (scores.view(-1, 1) + choices).view(batch, -1).topk(beam)
        parents = (firsts + picks // logits.shape[-1]).ravel()
        last = picks.ravel() % logits.shape[-1]
        state, words = tuple(part[parents] for part in state), words[parents]
        words[:, place], ended = last, ended[parents] | (last == END)
        if ended[::beam].all():  # scores only fall, so no other beam can overtake the best
            break
    return words[::beam]
