"""The attention over the pictures, and the reconstructions."""

from ....report.parts import Panel
from ....report.pictures import maps_over_pictures, picture_table, show_picture
from ....score.results import Results


def panels(results: Results) -> list[Panel]:
    redrawn = [_reconstructions(results)] if results.has("reconstructions") else []
    return [maps_over_pictures(results), *redrawn]


def _reconstructions(results: Results) -> Panel:
    rows = {"the picture": results.detail("examples").drop_duplicates("id")["png"]}
    redrawn = results.detail("reconstructions").groupby("variant", sort=False)
    rows |= {str(variant): own["png"] for variant, own in redrawn}
    figure, cells = picture_table([*rows], len(rows["the picture"]))
    for row, pictures in zip(cells, rows.values(), strict=True):
        for axes, png in zip(row, pictures, strict=True):
            show_picture(axes, png)
    caption = "The same test pictures, drawn again from the predicted class's capsule."
    return Panel(title="Reconstructions", caption=caption, figure=figure, layout="wide")
