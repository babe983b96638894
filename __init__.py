"""SDC Bench: does the attention point at the evidence?"""

__version__ = "0.1.0"
