"""Our hit, mass and AUROC against Quantus's measures of the same. `pip install quantus`."""

import numpy as np
import quantus
from common import publish, seconds, spread

import sdc

ROUNDS, GRID, PATCH = 5, 14, 16
SETTINGS = {"normalise": False, "disable_warnings": True}  # its fastest; these metrics ignore scale


def with_quantus(maps: np.ndarray, masks: np.ndarray) -> dict[str, float]:
    """Both are [maps, height, width]."""
    arrays = {"a_batch": maps[:, None], "s_batch": masks[:, None], "x_batch": maps[:, None]}
    metrics = {
        "hit": quantus.PointingGame,
        "mass": quantus.RelevanceMassAccuracy,
        "auroc": quantus.AUC,
    }
    labels = np.zeros(len(maps), dtype=int)
    return {
        name: float(np.mean(kind(**SETTINGS)(None, y_batch=labels, channel_first=True, **arrays)))
        for name, kind in metrics.items()
    }


def make_maps(count: int, side: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Maps with no ties, which lean towards a random box."""
    low = random.integers(side // 2, size=(2, count, 1))
    high = low + 1 + random.integers(side // 2, size=low.shape)
    rows, columns = (low <= np.arange(side)) & (np.arange(side) < high)
    masks = rows[:, :, None] & columns[:, None, :]
    return np.exp(random.normal(masks * 1.0)), masks


def compare(maps: np.ndarray, masks: np.ndarray, patch: int) -> dict[str, object]:
    """With `patch` above 1, the masks are that many times finer than the maps."""
    pixels = np.ones((patch, patch), dtype=bool)
    upsampled, fine = np.kron(maps, pixels), np.kron(masks, pixels)  # not charged to Quantus

    def ours() -> dict[str, float]:
        evidence = masks.reshape(len(maps), -1)
        if patch > 1:
            evidence = np.array([sdc.evidence_from_mask(mask, maps.shape[1:]) for mask in fine])
        return sdc.score(maps.reshape(len(maps), -1), evidence)

    theirs = with_quantus(upsampled, fine)
    gaps = {name: abs(ours()[name] - value) for name, value in theirs.items()}
    if max(gaps.values()) > 1e-9:
        raise SystemExit(f"the two disagree by {gaps}")
    times = [(seconds(lambda: with_quantus(upsampled, fine)), seconds(ours)) for _ in range(ROUNDS)]
    return {
        "maps": len(maps),
        **theirs,
        "largest gap": max(gaps.values()),
        "seconds, Quantus": spread([x for x, _ in times]),
        "seconds, ours": spread([x for _, x in times]),
        "times faster": spread([slow / fast for slow, fast in times]),
    }


if __name__ == "__main__":
    random = np.random.default_rng(0)
    cases = {
        "3×3 maps and masks": (3000, 3, 1),
        "14×14 maps and masks": (2000, GRID, 1),
        "14×14 maps, 224×224 masks": (40, GRID, PATCH),
        "224×224 maps and masks": (40, GRID * PATCH, 1),
    }
    figures = {
        name: compare(*make_maps(count, side, random), patch)
        for name, (count, side, patch) in cases.items()
    }
    publish("quantus", {"quantus": quantus.__version__, **figures})
