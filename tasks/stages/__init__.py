"""The stages of dvc.yaml: each reads its inputs, calls down, and fills one folder."""
