"""The root is the package `sdc`, a prefix that pyproject.toml's own search cannot add."""

from setuptools import find_packages, setup

found = find_packages(include=["flows*", "models*", "tasks*"])
setup(packages=["sdc", *(f"sdc.{name}" for name in found)])
