"""Run a trained model over its data, and hand what it does to the metrics."""
