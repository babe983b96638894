"""Which kinds of change a caption names. The phrases cover our captions and CLEVR-Change's."""

KINDS = ("none", "colour", "material", "add", "drop", "move")
NONE = ("none",)

_BECAME = ("turned", "became", "changed to")
_MATERIALS = ("solid", "striped", "metal", "metallic", "shiny", "rubber", "matte")
_PHRASES = {
    "none": ("no change", "no difference", "nothing", "identical", "same as before",
             "remains the same"),
    "colour": _BECAME,
    "material": [f"{verb} {material}" for verb in _BECAME for material in _MATERIALS],
    "add": ("added", "appeared", "newly placed"),
    "drop": ("gone", "missing", "disappeared", "removed", "no longer there"),
    "move": ("moved", "different location", "changed its location"),
}  # fmt: skip
KIND_PHRASES = {phrase: KINDS.index(kind) for kind, own in _PHRASES.items() for phrase in own}
