from PIL import Image

from sdc.study import Drawing, Scoring, Shards, draw_tiles


def draw(shards: Shards, example: int) -> Drawing:
    [segments] = shards.row("test", example)["segments"]
    return draw_tiles([Image.new("L", (32, 32), int(255 * size)) for size, _ in segments])


SCORING = Scoring(draw=draw)
