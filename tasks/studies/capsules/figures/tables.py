"""The source's accuracies beside ours, and what each model costs."""

from ....report.parts import Exhibit
from ....report.pictures import rival_exhibits
from ....report.tables import ABSENT, Table, parameter_count
from ....score.results import Results

MODELS = ("CapsNet", "AA-Caps")
# Pucci, Micheloni and Martinel (2021): the epochs, then each model's accuracy in %.
PUBLISHED = {
    "MNIST": ("100", "99.67", "99.34"),
    "SVHN": ("100", "93.23", "92.13"),
    "CIFAR-10": (ABSENT, "68.70", "71.60"),
    "smallNORB": ("50", "89.56", "89.72"),
    "AwA2": ("100", "12.1", "23.97"),
}


def exhibits(results: Results) -> list[Exhibit]:
    return [*rival_exhibits(results), _beside_the_source(results), _costs(results)]


def _beside_the_source(results: Results) -> Exhibit:
    about, scored = results.about, results.scored_variants
    ours = [f"{100 * results.mean(x, 'accuracy'):.2f}" if x in scored else ABSENT for x in MODELS]
    name = f"ours: {about['info']['name']}{' in clutter' if about['data']['canvas'] else ''}"
    rows = [[name, str(about["train"]["epochs"]), *ours]]
    rows += [[f"published: {name}", *cells] for name, cells in PUBLISHED.items()]
    note = (
        f"Test accuracy in %. Our stem has {about['train']['channels']} channels and "
        f"{about['train']['types']} capsule types; that of Pucci, Micheloni and Martinel (2021) "
        "has 256 and 32. Results on a sample of a set are not comparable with theirs."
    )
    return Exhibit(
        title="Beside the source", note=note, table=Table(["data", "epochs", *MODELS], rows)
    )


def _costs(results: Results) -> Exhibit:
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
