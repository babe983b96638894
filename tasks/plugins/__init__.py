"""A user's own mechanisms, losses and models, from Python files in the workspace."""
