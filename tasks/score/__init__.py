"""The score stage, and the metrics that every study shares."""
