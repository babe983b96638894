"""Our hit, mass and AUROC against Quantus's measures of the same, and against the last release."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import publish, seconds, spread
from needs import earlier_release, need_libraries, sized

import sdc

need_libraries(quantus="quantus")
import quantus  # noqa: E402

ROUNDS, GRID, PATCH = sized(5, tiny=1), 14, 16
SETTINGS = {"normalise": False, "disable_warnings": True}  # its fastest; these metrics ignore scale
TIME_ONE_CALL = """
import time, numpy, sdc
arrays = numpy.load("maps.npy"), numpy.load("masks.npy")
sdc.score(*arrays)
started = time.process_time()
sdc.score(*arrays)
print(time.process_time() - started)
"""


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


def beside_the_release(maps: np.ndarray, masks: np.ndarray, release: Path) -> dict[str, object]:
    """Each round times Quantus, then the release in a new process, and then today's code in one."""
    with tempfile.TemporaryDirectory() as folder:
        for name, values in (("maps", maps), ("masks", masks)):
            np.save(Path(folder, name), values.reshape(len(maps), -1))

        def timed(**changes: str) -> float:
            command = [sys.executable, "-c", TIME_ONE_CALL]
            return float(subprocess.check_output(command, cwd=folder, env=os.environ | changes))

        rounds = [
            (seconds(lambda: with_quantus(maps, masks)), timed(PYTHONPATH=str(release)), timed())
            for _ in range(ROUNDS)
        ]
    return {
        "the release, times faster than Quantus": spread([x / then for x, then, _ in rounds]),
        "today, times faster than Quantus": spread([x / now for x, _, now in rounds]),
    }


if __name__ == "__main__":
    random, large = np.random.default_rng(0), sized(40, tiny=2)
    cases = {
        "3×3 maps and masks": (sized(3000, tiny=30), 3, 1),
        "14×14 maps and masks": (sized(2000, tiny=20), GRID, 1),
        "14×14 maps, 224×224 masks": (large, GRID, PATCH),
        "224×224 maps and masks": (large, GRID * PATCH, 1),
    }
    figures = {
        name: compare(*make_maps(count, side, random), patch)
        for name, (count, side, patch) in cases.items()
    }
    with earlier_release() as release:
        beside = beside_the_release(*make_maps(large, GRID * PATCH, random), release)
    publish("quantus", {"quantus": quantus.__version__, **figures, "224×224, beside": beside})
