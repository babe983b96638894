"""The names of the formats, apart from their readers so that settings load quickly."""

from typing import Literal

Format = Literal["points", "digits", "mnist", "svhn", "smallnorb", "cifar10", "cifar100", "folder"]

POINTS_FILE = "distribution.json"
DIGITS_FILE = "digits.npz"
RECIPE_FILE = "recipe.json"
