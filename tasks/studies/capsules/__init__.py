"""Capsules: can self-attention replace routing, and does either look at the object?"""
