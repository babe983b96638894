"""The names that the scores and the report share."""

BASELINES = {
    "flat": "flat attention",
    "centre": "the centre prior",
    "other": "another image's attention",
    "top20": "top-20",
    "random20": "random-20",
}
RIVALS = ("flat", "centre", "other")  # the baselines that each variant is tested against
