"""Pooling: does attention improve a bag of words or a VLAD, and is it on the object?"""
