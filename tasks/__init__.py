"""The work behind the commands, in layers. docs/architecture.md has the picture."""
