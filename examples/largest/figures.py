from sdc.study import Figures

FIGURES = Figures(
    describe=lambda results: ["The label is the sign that comes with the largest number."],
    drawing_key=lambda info: "A brighter tile is a larger number.",
)
