"""Each method against plain passes of transformers, with masks and prompts that are written out."""

import numpy as np
import pytest
import torch
import transformers

import sdc
import text_models
from cited_prompts import ASKED, PASSAGES
from sdc.tasks.cite import passes
from sdc.tasks.cite.heads import FittedHeads
from sdc.tasks.cite.model import load_generator, weights_digest
from sdc.tasks.cite.work import Head
from sdc.tasks.core.errors import InputError

FORMS = {
    "GPT-2": "<s>{}\n\nQuestion: Who got a book?\nAnswer:",
    "Mistral": "<s>{}\n\nQuestion: Who got a book?\nAnswer:",
    "Bloom": "<s>{}\n\nQuestion: Who got a book?\nAnswer:",
    "Llama": "<s>user: {}\n\nWho got a book?</s>assistant:",
    "T5": "{}\n\nWho got a book?",
    "BART": "{}\n\nWho got a book?",
}
_BART = {"d_model": 24, "encoder_layers": 2, "decoder_layers": 2, "encoder_ffn_dim": 32}
_BART |= {"decoder_ffn_dim": 32, "encoder_attention_heads": 4, "decoder_attention_heads": 4}
OTHERS = {
    "Bloom": ("BloomForCausalLM", {"hidden_size": 24, "n_head": 4, "initializer_range": 0.2}),
    "BART": ("BartForConditionalGeneration", _BART | {"init_std": 0.2}),
    "Mamba": (
        "MambaForCausalLM",
        {"hidden_size": 16, "num_hidden_layers": 1, "initializer_range": 1.0},
    ),
}


def network(family):
    if family not in OTHERS:
        module, tokenizer = text_models.network(family)
        return module.eval(), tokenizer
    torch.manual_seed(0)
    own = getattr(transformers, OTHERS[family][0])
    module = own(own.config_class(vocab_size=900, **OTHERS[family][1])).eval()
    return module, text_models.tokenizer("sentences" if family == "BART" else "bytes")


class ByHand:
    def __init__(self, family):
        self.module, self.tokenizer = network(family)
        self.form, self.is_causal = FORMS.get(family, FORMS["GPT-2"]), family not in ("T5", "BART")
        parts = [" Mary did.", " Tom went home."]
        parts = [self.tokenizer.encode(x, add_special_tokens=False) for x in parts]
        self.answer, self.first = [*parts[0], *parts[1]], len(parts[0])

    def prompt(self, sources):
        text = self.form.format("\n\n".join(sources))
        return text, self.tokenizer(text, return_offsets_mapping=True)

    def tokens_of(self, source):
        text, found = self.prompt(PASSAGES)
        start = text.index(PASSAGES[source])
        end = start + len(PASSAGES[source]) + 2 * (source < 2)  # with the blank line after it
        return torch.tensor([start < y <= end for _, y in found["offset_mapping"]])

    @torch.no_grad()
    def run(self, sources=PASSAGES, hidden=None, **options):
        ids = self.prompt(sources)[1]["input_ids"]
        seen = torch.ones(len(ids), dtype=torch.long)
        if hidden is not None:
            seen[self.tokens_of(hidden)] = 0
        if not self.is_causal:
            encoded = self.module.get_encoder()(torch.tensor([ids]))
            inputs = {"encoder_outputs": encoded, "attention_mask": seen[None]}
            return self.module(**inputs, labels=torch.tensor([self.answer]), **options)
        whole = torch.tensor([ids + self.answer[:-1]])
        if hidden is None:
            return self.module(whole, **options)
        late = int(self.tokens_of(2).nonzero().max()) + 1
        cache = transformers.DynamicCache()
        self.module(whole[:, :late], cache=cache)
        seen = torch.cat([seen, torch.ones(len(self.answer) - 1, dtype=torch.long)])
        return self.module(whole[:, late:], cache=cache, attention_mask=seen[None])

    def probabilities(self, *arguments):
        logits = self.run(*arguments).logits[0, -len(self.answer) :].double()
        return logits.softmax(-1)[range(len(self.answer)), self.answer]

    def by_statement(self, values, reduce=torch.sum):
        return [float(reduce(x)) for x in (values[: self.first], values[self.first :])]

    def cite(self, **options):
        found = sdc.cite(self.module, tokenizer=self.tokenizer, **ASKED, **options)
        return found, found["citations"].pivot(index="source", columns="statement")["score"]


@pytest.mark.parametrize("family", [*FORMS, "Mamba"])
@pytest.mark.parametrize("is_long", [False, True])
def test_deletion_and_support_are_those_of_shorter_prompts(family, is_long, monkeypatch):
    if is_long:
        monkeypatch.setattr(passes, "BATCH_VALUES", 1)
        monkeypatch.setattr(passes, "PACKED_UP_TO", 1)
    hand = ByHand(family)
    found, scores = hand.cite(method="deletion")
    full = hand.probabilities().log()
    others = ([x for x in PASSAGES if x != y] for y in PASSAGES)
    falls = [hand.by_statement(full - hand.probabilities(x).log()) for x in others]
    np.testing.assert_allclose(scores, falls, atol=2e-4)
    assert np.abs(falls).max() > 2e-3
    gains = np.array(hand.by_statement(full - hand.probabilities([]).log(), torch.mean))
    statements = found["statements"]
    np.testing.assert_allclose(statements["support"], (1 - np.exp(-gains)).clip(0), atol=1e-4)
    np.testing.assert_allclose(statements["log_probability"], hand.by_statement(full), atol=2e-4)


@pytest.mark.parametrize("family", FORMS)
def test_late_blocks_hide_a_source_from_what_follows_the_sources(family, monkeypatch):
    hand = ByHand(family)
    full = hand.probabilities().logit()
    falls = [hand.by_statement(full - hand.probabilities(PASSAGES, x).logit()) for x in range(3)]
    assert np.abs(falls).max() > 0.01
    np.testing.assert_allclose(hand.cite()[1], falls, atol=2e-4)
    monkeypatch.setattr(passes, "BATCH_VALUES", 1)  # as for a long prompt
    monkeypatch.setattr(passes, "PACKED_UP_TO", 1)
    np.testing.assert_allclose(hand.cite()[1], falls, atol=2e-4)


@pytest.mark.parametrize("family", ["Llama", "Mistral", "GPT-2", "T5", "BART"])
def test_heads_give_their_eager_attention_at_the_answers_tokens(family):
    hand, heads = ByHand(family), [Head(0, 3, 0.25), Head(1, 1, 0.75)]
    digest = weights_digest(load_generator(hand.module, text_models.CPU, hand.tokenizer))
    fitted = FittedHeads(
        model="", revision=None, digest=digest, prompts=4, agreement=1, heads=heads
    )
    _, scores = hand.cite(heads=fitted)
    for part in hand.module.modules():
        if isinstance(part, transformers.PreTrainedModel):
            part.set_attn_implementation("eager")
    layers = hand.run(output_attentions=True)[
        "attentions" if hand.is_causal else "cross_attentions"
    ]
    rows = sum(x.weight * layers[x.layer][0, x.head, -len(hand.answer) :] for x in heads)
    masses = (rows[:, hand.tokens_of(x).nonzero()[:, 0]].sum(1) for x in range(3))
    np.testing.assert_allclose(
        scores, [hand.by_statement(x, torch.mean) for x in masses], atol=1e-5
    )


def test_a_recurrent_model_is_sent_to_deletion():
    with pytest.raises(InputError, match=r"cannot be hidden late\. Use --method deletion"):
        ByHand("Mamba").cite()


@pytest.mark.parametrize("family", ["Llama", "T5"])
def test_an_answer_is_generated_greedily_whatever_the_checkpoint_asks_for(family):
    hand = ByHand(family)
    ids = torch.tensor([hand.prompt(PASSAGES)[1]["input_ids"]])
    written = hand.module.generate(ids, do_sample=False, max_new_tokens=6)[0, -6:]
    hand.module.generation_config.update(do_sample=True, temperature=3.0, repetition_penalty=9.0)
    asked = ASKED | {"answer": None, "max_new_tokens": 6}
    found = sdc.cite(hand.module, tokenizer=hand.tokenizer, **asked)
    assert found["answer"] == hand.tokenizer.decode(written, skip_special_tokens=True).strip()
    assert found["answers"].loc[0, ["generated", "cut"]].all()
    assert "reached --max-new-tokens" in found["notes"][0]
