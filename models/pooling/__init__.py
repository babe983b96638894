"""Structured pooling, with and without attention (Nakka and Salzmann, 2018)."""
