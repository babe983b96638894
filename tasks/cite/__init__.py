"""Cite the sources of a generated answer, and check whether the citations hold."""
