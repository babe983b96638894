"""The smallest study: of some numbers, the largest carries the label. Does attention find it?"""
