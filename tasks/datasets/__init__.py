"""Readers for base data sets in their official layouts. Any study may use them."""
