"""What a worker returns, and how the store keeps it. A stored record is never a pickle."""

import dataclasses
import json
from typing import Any

import numpy as np
from safetensors.numpy import load, save

_OUTLINE = "outline"
_KINDS: dict[str, type["Record"]] = {}


class Record:
    """A dataclass of arrays, plain values and other records, in any lists, tuples and dicts."""

    def __init_subclass__(cls) -> None:
        _KINDS[cls.__name__] = cls


def dump_records(value: Any) -> bytes:
    """Write safetensors that hold the arrays, and an outline in JSON of all the rest."""
    arrays: dict[str, np.ndarray] = {}

    def outline(part: Any) -> Any:
        if isinstance(part, np.ndarray):
            arrays[name := str(len(arrays))] = part.copy(order="C")
            return {"array": name}
        if isinstance(part, Record):
            fields = {x.name: outline(getattr(part, x.name)) for x in dataclasses.fields(part)}  # type: ignore
            return {"record": type(part).__name__, "fields": fields}
        if isinstance(part, dict):
            return {"dict": [[outline(key), outline(x)] for key, x in part.items()]}
        if isinstance(part, list | tuple):
            return {"list" if isinstance(part, list) else "tuple": [*map(outline, part)]}
        return part.item() if isinstance(part, np.generic) else part

    text = json.dumps(outline(value)).encode()
    return save(arrays | {_OUTLINE: np.frombuffer(text, np.uint8)})


def load_records(content: bytes) -> Any:
    arrays = load(content)

    def fill(part: Any) -> Any:
        match part:
            case {"array": name}:
                return arrays[name]
            case {"record": kind, "fields": fields}:
                return _KINDS[kind](**{name: fill(x) for name, x in fields.items()})
            case {"dict": pairs}:
                return {fill(key): fill(x) for key, x in pairs}
            case {"list": items}:
                return [*map(fill, items)]
            case {"tuple": items}:
                return tuple(map(fill, items))
        return part

    return fill(json.loads(arrays[_OUTLINE].tobytes()))
