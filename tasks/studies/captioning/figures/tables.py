"""The baselines, the captions' quality, and the results by category, size and kind of evidence."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ....core.results import Detail, Results
from ....datasets.text import TOKENISER
from ....metrics.baselines import BASELINES, top_count
from ....report.numbers import ABSENT, format_value, title_of
from ....report.parts import Exhibit, Table
from ....report.tables import (
    constant_row,
    estimates_by_variant,
    results_table,
    titled_table,
)
from ..settings import Info

QUALITY = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "rouge_l", "cider_d")
SIZES = {"under 5%": 0.05, "5 to 25%": 0.25, "over 25%": np.inf}  # of the picture


def exhibits(results: Results[Info]) -> list[Exhibit]:
    words = scored_words(results)
    found = [_quality(results), _on_references(results)]
    if len(words):
        found = [_baselines(results), *found, *_by_group(results, words)]
        if words["mask_ft"].notna().any():
            found.append(_on_masks(results, words.dropna(subset="mask_ft")))
    return found


def _baselines(results: Results[Info]) -> Exhibit:
    """The metric is the paper's, the cosine."""
    titles = ("its own", "flat", "centre prior", "other image", "top-20", "random-20")
    metrics = ("cosine", *(f"{x}_cosine" for x in BASELINES))
    table = titled_table(results, dict(zip(metrics, titles, strict=True)))
    cells = int(np.prod(results.info.grid))
    note = (
        "The cosine with the evidence, in %, for the same words. The centre prior is the mean "
        "evidence of the training set. “Other image” is the variant's own attention for the same "
        "categories in the next test image. Top-20 puts equal weight on the variant's largest "
        f"tenth of the cells, here {top_count(cells)} of {cells}, and random-20 on any tenth; the "
        "names are the paper's. The cosine favours a map that is spread out, so flat attention "
        "scores well."
    )
    return Exhibit(title="Beside the baselines", note=note, table=table)


def _quality(results: Results[Info]) -> Exhibit:
    constant = results.conclusions["constant"]
    header, rows = results_table(results, "test", (*QUALITY, "unmatched_rate"))
    human = results.mean(results.scored_variants[0], "reference_unmatched_rate")
    rows.append(constant_row(results, (*QUALITY, "unmatched_rate")))
    rows.append(["the references", *[ABSENT] * (len(header) - 2), format_value("rate", human)])
    note = (
        f"Times 100, by pycocoevalcap, with tokens that are {TOKENISER}; published figures mostly "
        "use the PTB tokeniser. “Unmatched” is the share of linked words whose categories are not "
        "among the picture's boxes, which happens in the references too. The constant caption was "
        f"tuned for CIDEr-D on the test references themselves: “{constant['caption']}”."
    )
    return Exhibit(title="Caption quality", note=note, table=Table(header, rows))


def _on_references(results: Results[Info]) -> Exhibit:
    metrics = ("ft", "ft_chance", "mass", "cosine", "cosine_chance")
    return Exhibit(
        title="On the reference captions",
        note="Under teacher forcing, so that every variant is scored on the same words. In %.",
        table=results_table(results, "test", [f"reference_{x}" for x in metrics]),
        folded=True,
    )


def _by_group(results: Results[Info], words: pd.DataFrame) -> Iterator[Exhibit]:
    columns = ("ft", "mass", "flat_mass", "centre_mass", "cosine", "flat_cosine")
    titles = ["FT", "mass", "flat mass", "centre mass", "cosine", "flat cosine"]
    note = (
        "In %, over the seeds that say such a word. A word has the category of its "
        "largest box, and its size is that box's share of the picture. “Words” is the mean count."
    )
    for key in ("size", "category"):
        groups = dict(list(words.groupby(key, observed=True)))
        if key == "category":
            groups = dict(sorted(groups.items(), key=lambda group: -len(group[1])))
        rows = [
            [str(name), *row]
            for name, own in groups.items()
            for row in estimates_by_variant(results, own, columns)
        ]
        table = Table([key, "variant", "words", *titles], rows)
        yield Exhibit(title=f"By {key}", note=note, table=table, folded=True)


def _on_masks(results: Results[Info], words: pd.DataFrame) -> Exhibit:
    names = ("ft", "mass", "ft_chance", "cosine")
    header = [f"{kind} {title_of(x)}" for kind in ("mask", "box") for x in names]
    rows = estimates_by_variant(results, words, [*(f"mask_{x}" for x in names), *names])
    return Exhibit(
        title="With masks as the evidence",
        note="In %, on the words whose objects all have a mask, beside the same words' boxes.",
        table=Table(["variant", "words", *header], rows),
        folded=True,
    )


def scored_words(results: Results[Info]) -> pd.DataFrame:
    if not results.has(Detail.WORDS):
        return pd.DataFrame()
    words = results.detail(Detail.WORDS).dropna(subset="ft")
    return words.assign(size=pd.cut(words["size"], [0, *SIZES.values()], labels=[*SIZES]))
