"""A pooling experiment in a few sentences."""

from ...report.findings import listing
from ...report.pictures import has_evidence, on_the_evidence
from ...report.tables import format_difference
from ...score.results import Results


def headline(results: Results) -> str:
    """Of the last attentional variant, whether or not it does best."""
    variant = results.contenders[-1]
    sentences = [f"{variant} is right on {results.mean(variant, 'accuracy'):.1%} of test pictures."]
    if has_evidence(results):
        sentences.append(on_the_evidence(results, variant))
    elif results.about["data"]["crop"] == "box":
        sentences.append("The pictures are cut to their boxes, so only parts can be scored.")
    else:
        sentences.append("No test picture has a box, so only accuracy is scored.")
    cells = {k: format_difference("accuracy", x) for k, x in results.conclusions["gains"].items()}
    if gains := [f"{name} is {points} ({verdict})" for name, (points, _, verdict) in cells.items()]:
        sentences.append(f"In points of accuracy, {listing(gains)}.")
    return " ".join(sentences)
