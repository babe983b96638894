"""The ways to make a map. A method is a function of a `MapCall`, built in or the user's own."""

from . import attention, attributions  # noqa: F401, for they register their methods
from .call import MapCall as MapCall
from .registry import BUILT_IN as BUILT_IN
from .registry import Method as Method
from .registry import Methods as Methods
from .registry import Need as Need
from .registry import choose_methods as choose_methods
from .registry import find_methods as find_methods
from .registry import register_map as register_map
