"""Graph networks that answer a question about a scene."""
