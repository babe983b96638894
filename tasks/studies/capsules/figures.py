"""The capsules study's part of the report."""

from ...core.counts import counted
from ...core.results import Detail, Results
from ...report.findings import constant, listing
from ...report.numbers import ABSENT
from ...report.parts import Exhibit, Panel, Table
from ...report.pictures import (
    baseline_exhibits,
    has_evidence,
    maps_over_pictures,
    picture_table,
    show_picture,
)
from ...report.study import Figures
from ...report.tables import parameter_count
from .settings import Info

MODELS = ("CapsNet", "AA-Caps")
# Pucci, Micheloni and Martinel (2021): the epochs, then each model's accuracy in %.
PUBLISHED = {
    "MNIST": ("100", "99.67", "99.34"),
    "SVHN": ("100", "93.23", "92.13"),
    "CIFAR-10": (ABSENT, "68.70", "71.60"),
    "smallNORB": ("50", "89.56", "89.72"),
    "AwA2": ("100", "12.1", "23.97"),
}


def headline(results: Results[Info]) -> str:
    chosen, others = results.chosen, [x for x in results.scored_variants if x != results.chosen]
    rates = [f"{results.mean(x, 'accuracy'):.2%} for {results.label(x)}" for x in others]
    sentence = (
        f"{results.label(chosen)} is right on {results.mean(chosen, 'accuracy'):.2%} of test "
        f"pictures{constant(results)}{f', against {listing(rates)}' if rates else ''}."
    )
    if has_evidence(results):
        return sentence
    return f"{sentence} These pictures mark no evidence, so localisation is not scored."


def describe(results: Results[Info]) -> list[str]:
    about = results.about
    info, data, examples = results.info, about["data"], about["examples"]
    clutter = (
        f"Each lies at a random place among {data['fragments']} fragments of training images, and "
        "a place is evidence if the centre of its receptive field is in the box around the image. "
    )
    return [
        f"There are {examples['train']:,} training and {examples['test']:,} test images of "
        f"{info.name}, seen as {info.grid[0]}×{info.grid[1]} places. "
        f"{clutter if data['canvas'] else ''}{' '.join(info.notes)}",
        " ".join(f"{name} is {x['about']}." for name, x in about["variants"].items())
        + " CapsNet's attention is its last couplings to the predicted class, and that of AA-Caps "
        "is what each place receives. An edit reweighs those couplings, or the columns of "
        "AA-Caps's attention until each place receives its share.",
    ]


def exhibits(results: Results[Info]) -> list[Exhibit]:
    return [*baseline_exhibits(results), _of_the_source(results), _costs(results)]


def _of_the_source(results: Results[Info]) -> Exhibit:
    train = results.about["train"]
    note = (
        f"Test accuracy in %. Our stem has {train['channels']} channels and {train['types']} "
        f"capsule types, and trains for {counted(train['epochs'], 'epoch[s]')}; that of Pucci, "
        "Micheloni and "
        "Martinel (2021) has 256 and 32. Results on a part of a set are not comparable with theirs."
    )
    table = Table(["data", "epochs", *MODELS], [[k, *x] for k, x in PUBLISHED.items()])
    return Exhibit(title="Published", note=note, table=table, folded=True)


def _costs(results: Results[Info]) -> Exhibit:
    rows = [
        [
            results.label(variant),
            parameter_count(results, variant),
            f"{results.mean(variant, 'operations') / 1e6:.1f}",
            f"{results.mean(variant, 'step_seconds') * 1e3:.0f}",
        ]
        for variant in results.scored_variants
    ]
    note = (
        "Parameters include the decoder. Operations are those of the matrix products and "
        "convolutions that classify one picture. A step trains on "
        f"{results.about['train']['batch_size']} pictures, and was timed by the clock over the "
        "last epoch, beside whatever else was running."
    )
    header = ["variant", "parameters", "million operations", "ms per step"]
    return Exhibit(title="Cost", note=note, table=Table(header, rows))


def panels(results: Results[Info]) -> list[Panel]:
    redrawn = [_reconstructions(results)] if results.has(Detail.RECONSTRUCTIONS) else []
    return [maps_over_pictures(results), *redrawn]


def _reconstructions(results: Results[Info]) -> Panel:
    rows = {"the picture": results.detail(Detail.EXAMPLES).drop_duplicates("id")["png"]}
    redrawn = results.detail(Detail.RECONSTRUCTIONS).groupby("variant", sort=False)
    rows |= {str(variant): own["png"] for variant, own in redrawn}
    figure, cells = picture_table([*rows], len(rows["the picture"]))
    for row, pictures in zip(cells, rows.values(), strict=True):
        for axes, png in zip(row, pictures, strict=True):
            show_picture(axes, png)
    caption = "The same test pictures, drawn again from the predicted class's capsule."
    return Panel(title="Reconstructions", caption=caption, figure=figure, layout="wide")


# AA-Caps is our reconstruction, so the source's table stands apart from ours.
FIGURES = Figures(
    headline=headline,
    describe=describe,
    exhibits=exhibits,
    panels=panels,
    drawing_key=lambda info: "A place is drawn at the centre of the 17×17 pixels that it sees.",
)
