"""Selective dependence classification: one segment of a mosaic sets its label."""
