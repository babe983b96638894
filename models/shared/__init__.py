"""What the models of every study have in common."""
