from PIL import Image

from sdc.study import Drawing, Salience, Scoring, Shards, draw_tiles


def draw(shards: Shards, example: int) -> Drawing:
    [segments] = shards.row("test", example)["segments"]
    return draw_tiles([Image.new("L", (32, 32), int(255 * size)) for size, _ in segments])


SIZE = Salience("the size of the number", lambda rows, shards: [rows["segments"][..., 0]])
SCORING = Scoring(draw=draw, salience=SIZE)
