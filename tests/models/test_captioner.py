import itertools

import pytest
import torch

from sdc.models.captioning.captioner import Architecture, Captioned, Captioner
from sdc.models.captioning.losses import caption_loss, word_losses
from sdc.models.shared import mechanisms
from sdc.models.shared.words import END, PAD, UNKNOWN

VOCABULARY = 6
WORDS = torch.tensor([[3, 4, END, 5, 5, UNKNOWN, 3, END], [4, END, PAD, PAD, PAD, PAD, PAD, PAD]])


def make(seed=0, **options):
    torch.manual_seed(seed)
    widths = {"embedding_width": 5, "state_width": 7, "attention_width": 4}
    architecture = Architecture(channels=8, vocabulary=VOCABULARY, **widths, **options)
    model = Captioner(architecture, mechanisms.softmax)
    for parameter in model.parameters():  # large enough for every word and cell to matter
        torch.nn.init.normal_(parameter)
    return model.double().eval(), torch.randn(2, 2, 3, 8).double()


def by_the_equations(model, features, caption, normalised=False):
    """One caption of one image -> its logits and attention."""
    x = features.flatten(0, 1)
    h, c = model.begin(x.mean(0)).tanh().chunk(2)
    logits, maps = [], []
    for last in [END, *caption[:-1]]:
        alpha = (torch.relu(model.key(x) + model.query.weight @ h) @ model.score.weight[0]).softmax(
            0
        )
        context, word = alpha @ x, model.embed.weight[last]
        if normalised:
            context = (context - context.mean()) / (context.var(correction=0) + 1e-5).sqrt()
        context = model.gate(h).sigmoid() * context
        h, c = model.cell(torch.cat([word, context]), (h, c))
        logits.append(model.output(word + model.mix(torch.cat([h, context]))))
        maps.append(alpha)
    return torch.stack(logits), torch.stack(maps)


@pytest.mark.parametrize("normalised", [False, True])
def test_packed_captions_follow_the_equations_one_by_one(normalised):
    model, features = make(normalise_context=normalised)
    output = model(Captioned(features, WORDS))
    losses = torch.zeros(2).double()
    for image, span, captions in ((0, slice(3), 2), (0, slice(3, 8), 2), (1, slice(2), 1)):
        logits, maps = by_the_equations(
            model, features[image], WORDS[image, span].tolist(), normalised
        )
        torch.testing.assert_close(output.prediction[image, span], logits)
        torch.testing.assert_close(output.attention[image, span], maps)
        surprise = -logits.log_softmax(-1).gather(1, WORDS[image, span, None]).sum()
        losses[image] += (surprise + 0.3 * (1 - maps.sum(0)).square().sum()) / captions
    torch.testing.assert_close(caption_loss(model, Captioned(features, WORDS), WORDS, 0.3), losses)
    assert torch.equal(output.valid.all(-1), WORDS != PAD)


def test_padding_and_company_change_no_loss():
    model, features = make()

    def losses(features, words):
        inputs = Captioned(features, words)
        plain = word_losses(model(inputs), words).sum(1)
        return torch.stack([caption_loss(model, inputs, words, 1.0, 0.1), plain], 1)

    padded = torch.nn.functional.pad(WORDS, (0, 5), value=PAD)
    torch.testing.assert_close(losses(features, padded), losses(features, WORDS))
    torch.testing.assert_close(losses(features[1:], WORDS[1:, :2]), losses(features, WORDS)[1:])


def test_an_override_reaches_its_word_and_the_rest_of_that_caption_alone():
    model, features = make()
    inputs = Captioned(features, WORDS)
    own = model(inputs)
    torch.testing.assert_close(model(inputs, own.attention).prediction, own.prediction)
    override = torch.full_like(own.attention, torch.nan)
    override[0, 1] = torch.eye(6)[2]
    changed = (model(inputs, override).prediction != own.prediction).any(-1)
    assert changed.nonzero().tolist() == [[0, 1], [0, 2]]


@pytest.mark.parametrize("closed", [False, True])
def test_only_the_open_model_sees_past_its_attention(closed):
    model, features = make(closed=closed)
    elsewhere = features.clone()
    elsewhere[:, 1] += torch.randn(3, 8)
    first_cell = torch.eye(6).double()[0].expand(*WORDS.shape, 6)
    before, after = (
        model(Captioned(x, WORDS), first_cell).prediction for x in (features, elsewhere)
    )
    assert torch.equal(before, after) == closed


@pytest.mark.parametrize("seed", range(8))
def test_a_beam_of_one_is_greedy(seed):
    model, features = make(seed)
    words, _ = model.generate(model.encode(Captioned(features, WORDS)), beam=1, max_words=5)
    for image, found in zip(features, words.tolist(), strict=True):
        caption = []
        while END not in caption:
            logits = by_the_equations(model, image, [*caption, PAD])[0][-1]
            allowed = [END] if len(caption) == 5 else [3, 4, 5] + [END] * bool(caption)
            caption.append(max(allowed, key=lambda word: logits[word]))
        assert found == caption + [PAD] * (6 - len(caption))


@pytest.mark.parametrize("seed", range(8))
def test_a_wide_beam_finds_the_likeliest_caption_with_its_own_attention(seed):
    model, features = make(seed)
    with torch.no_grad():
        model.output.bias[END] -= 4  # or the shortest would always win
    words, output = model.generate(model.encode(Captioned(features, WORDS)), beam=40, max_words=3)
    every = [[*x, END] for n in (1, 2, 3) for x in itertools.product([3, 4, 5], repeat=n)]
    for image, found, attention in zip(features, words.tolist(), output.attention, strict=True):
        forced = [by_the_equations(model, image, caption) for caption in every]
        scores = [
            logits.log_softmax(-1)[range(len(caption)), caption].sum()
            for caption, (logits, _) in zip(every, forced, strict=True)
        ]
        best = int(torch.stack(scores).argmax())
        assert found[: len(every[best])] == every[best]
        torch.testing.assert_close(attention[: len(every[best])], forced[best][1])
