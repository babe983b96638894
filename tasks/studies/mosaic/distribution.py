"""The known distribution of points, as the shards describe it."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from .settings import Info

LEAST_DEVIATION = 1e-6  # of the data's scale; it covers float32's rounding at the edge of a box


class Classes(NamedTuple):
    """Each is uniform on a box, plus Gaussian noise."""

    means: np.ndarray  # [classes, dimensions]
    widths: np.ndarray  # [classes, dimensions]
    deviation: float

    def extents(self, deviations: float = 2) -> tuple[np.ndarray, np.ndarray]:
        """The low and the high corners of where each class lies."""
        reach = self.widths / 2 + deviations * self.deviation
        return self.means - reach, self.means + reach

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """[..., dimensions] -> [..., classes], up to a constant that all classes share."""
        distance = np.abs(points[..., None, :] - self.means) / self.deviation
        half = np.where(self.widths > 0, self.widths / 2 / self.deviation, 1)
        # The density is (Φ(h − d) − Φ(−h − d)) / 2h, in deviations, which tends to a Gaussian's.
        near, far = log_ndtr(half - distance), log_ndtr(-half - distance)
        box = near + np.log(-np.expm1(far - near)) - np.log(2 * half)
        gaussian = -(distance**2) / 2 - np.log(2 * np.pi) / 2
        return np.where(self.widths > 0, box, gaussian).sum(-1)


class Distribution(NamedTuple):
    foreground: Classes
    background: Classes

    @classmethod
    def of(cls, info: Info) -> "Distribution":
        means = np.array(info.foreground_means), np.array(info.background_means)
        widths = np.array(info.foreground_widths), np.array(info.background_widths)
        sides = [*zip(means, widths, strict=True)]
        scale = max(np.max(np.abs(mean) + width) for mean, width in sides) or 1
        deviation = max(info.deviation, LEAST_DEVIATION * scale)
        return cls(*(Classes(mean, width, deviation) for mean, width in sides))

    def frame(self) -> tuple[np.ndarray, np.ndarray]:
        """The low and the high corner of a view that holds every class."""
        corners = np.concatenate([corner for side in self for corner in side.extents(3)])
        margin = 0.1 * np.ptp(corners, axis=0)
        return corners.min(0) - margin, corners.max(0) + margin
