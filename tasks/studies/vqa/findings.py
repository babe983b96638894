"""A VQA experiment in a few sentences, and its answers to the source's three questions."""

import math

from ...score.results import Results

QUESTIONS = {
    "encoders": "Does alignment help a GCN more than a GAT?",
    "hops": "Does it help more with more hops?",
    "two_way": "Does the two-way design beat both?",
}


def headline(results: Results) -> str:
    """Of the model that is best on the validation split."""
    best = max(results.contenders, key=lambda x: results.mean(x, "accuracy", "validation"))
    accuracy = results.mean(best, "accuracy")
    sentence = f"{best}, the best on validation, answers {accuracy:.1%} of test questions"
    if "question-only" in results.scored_variants and best != "question-only":
        sentence += (
            f", against {results.mean('question-only', 'accuracy'):.1%} from the question alone"
        )
    mass, chance = (results.mean(best, x) for x in ("mass", "mass_chance"))
    looks = f"{mass:.1%} of its attention is on the objects needed (chance is {chance:.1%})."
    sentences = [f"{sentence}.", "No question marks its objects." if math.isnan(mass) else looks]
    answers = (
        f"{text} {found}" for claim, text in QUESTIONS.items() if (found := answer(results, claim))
    )
    return " ".join([*sentences, *answers])


def answer(results: Results, claim: str) -> str:
    """Yes only if every contrast behind the claim is settled in its favour."""
    family = results.conclusions["claims"][claim]
    verdicts = [
        x["verdict"] for name, x in family.items() if claim != "encoders" or ":" not in name
    ]
    if not verdicts:
        return ""
    if all(verdict == "higher" for verdict in verdicts):
        return "Yes."
    if "lower" in verdicts and (claim == "two_way" or "higher" not in verdicts):
        return (
            "No."
            if claim == "two_way" or None not in verdicts
            else "Not for one encoder; the other is unsettled."
        )
    return "Only in part." if "higher" in verdicts else "These seeds do not settle it."
