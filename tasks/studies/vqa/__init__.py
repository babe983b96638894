"""Graph VQA: does aligning question and scene help, and does it pick the objects needed?"""
