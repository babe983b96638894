"""Capsule networks that agree by routing (Sabour et al., 2017) or by self-attention (AA-Caps)."""
