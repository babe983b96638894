"""Show, Attend and Tell (Xu et al., 2015)."""
