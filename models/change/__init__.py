"""The Transformer Attention Bottleneck (Rahmanzadehgervi et al., 2025), and its baseline."""
