"""Read, check and edit params.yaml."""
