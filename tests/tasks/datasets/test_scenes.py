import itertools

import numpy as np
import pytest

from sdc.tasks.datasets.scenes import BACKGROUND, draw_scene, random_scene
from sdc.tasks.datasets.sources.captioned_scenes import caption, write_captioned_scenes


@pytest.mark.parametrize("seed", range(10))
def test_a_scene_is_drawn_where_its_boxes_and_captions_say(seed):
    random = np.random.default_rng(seed)
    scene, drawn = random_scene(4, random), []
    for item in scene:
        pixels = (np.asarray(draw_scene([item], 100)) != BACKGROUND).any(-1)
        y, x = pixels.nonzero()
        assert [x.min(), y.min(), np.ptp(x), np.ptp(y)] == pytest.approx(
            100 * item.box_xywh, abs=1.5
        )
        drawn.append(pixels)
    assert np.sum(drawn, axis=0).max() == 1

    names = {f"a {x.colour} {x.material} {x.shape}": x.centre_xy for x in scene}
    true = {f"there is {a}, {b}, {c} and {d}" for a, b, c, d in itertools.permutations(names)}
    for (first, (x, y)), (second, (u, v)) in itertools.permutations(names.items(), 2):
        holds = {"left of": x < u, "right of": x > u, "above": y < v, "below": y > v}
        true |= {f"{first} {relation} {second}" for relation in holds if holds[relation]}
    assert {caption(scene, random) for _ in range(20)} < true


def test_the_archive_always_has_the_same_bytes(tmp_path):
    contents = set()
    for _ in range(2):
        write_captioned_scenes(tmp_path, {"train": 3, "val": 2})
        contents.add((tmp_path / "shapes.zip").read_bytes())
    assert len(contents) == 1
