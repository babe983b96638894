"""Guide: can a few masks cure a pretrained classifier of a shortcut?"""
