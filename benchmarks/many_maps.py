"""Peak memory of `sdc score --report` on 5,000 and 50,000 maps of 224×224 (Linux; 5 GB of disk)."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from common import publish
from needs import sized

SIDE, SIZE_WH = 224, (500, 375)


def write(folder: Path, count: int) -> None:
    """Noise in float16, and a box for each in COCO's format."""
    random = np.random.default_rng(0)
    with (folder / "maps.npy").open("wb") as file:
        header = {"descr": "<f2", "fortran_order": False, "shape": (count, SIDE, SIDE)}
        np.lib.format.write_array_header_1_0(file, header)
        noise = random.random((100, SIDE, SIDE)).astype("<f2").tobytes()
        file.writelines([noise] * (count // 100))
    corners = np.sort(random.random((count, 2, 2)), axis=1) * SIZE_WH
    boxes = np.hstack([corners[:, 0], corners[:, 1] - corners[:, 0]]).tolist()
    size = dict(zip(("width", "height"), SIZE_WH, strict=True))
    document = {
        "images": [{"id": n, "file_name": f"{n:08}.JPEG", **size} for n in range(count)],
        "annotations": [{"image_id": n, "category_id": 1, "bbox": x} for n, x in enumerate(boxes)],
        "categories": [{"id": 1, "name": "object"}],
    }
    (folder / "boxes.json").write_text(json.dumps(document))


def measure(count: int) -> dict[str, float]:
    words = ["score", "maps.npy", "--masks", "boxes.json", "--report", "out"]
    with tempfile.TemporaryDirectory() as name:
        write(Path(name), count)
        command = subprocess.Popen([sys.executable, "-m", "sdc", *words], cwd=name)
        peak = watch(command)
        if json.loads(Path(name, "out/summary.json").read_text())["n"] != count:
            raise SystemExit("not every map was scored")
        return {"maps": count, "file_mb": Path(name, "maps.npy").stat().st_size / 1e6, **peak}


def watch(command: subprocess.Popen[bytes]) -> dict[str, float]:
    """Its rusage would count our own memory, which it had before it ran the program."""
    peak, before = 0.0, sum(os.times()[2:4])
    while True:
        _, found, rest = Path(f"/proc/{command.pid}/status").read_text().partition("VmHWM:")
        peak = int(rest.split()[0]) * 1024 / 1e6 if found else peak
        with suppress(subprocess.TimeoutExpired):
            command.wait(0.1)
            return {"peak_mb": round(peak), "cpu_seconds": round(sum(os.times()[2:4]) - before)}


if __name__ == "__main__":
    publish("many_maps", {"sets": [measure(count) for count in sized((5000, 50_000), tiny=(100,))]})
