"""Torch modules and attention mechanisms. Nothing here reads a file or a setting."""
