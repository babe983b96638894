"""CaseScores, rivals and intervals: arrays in, numbers out."""
