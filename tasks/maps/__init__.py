"""Score attention that any other code produced."""
