"""Captioning: when the model names an object, is its attention on that object?"""
