"""A capsules experiment in a few sentences."""

from ...report.findings import listing
from ...report.pictures import has_evidence, on_the_evidence
from ...score.results import Results


def headline(results: Results) -> str:
    rates = [
        f"{results.mean(x, 'accuracy'):.2%} for {results.label(x)}" for x in results.scored_variants
    ]
    sentences = [f"Test accuracy is {listing(rates)}."]
    if not has_evidence(results):
        return f"{sentences[0]} These pictures mark no evidence, so localisation is not scored."
    sentences += [f"For {x}, {on_the_evidence(results, x)}" for x in results.contenders]
    return " ".join(sentences)
