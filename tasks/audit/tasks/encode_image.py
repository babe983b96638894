"""A model that turns a picture into features, such as DINOv2 or the image tower of CLIP."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from ..checks import check_passes
from ..methods import Need
from ..model import Model
from ..pictures import PictureBatch, PictureTask, examine, numbered
from ..queries import NO_ANSWER, QuerySet
from ..task import with_part
from ..views import Views, choose_others


class EncodeImage(PictureTask):
    name = "encode-image"

    @classmethod
    def adapt(cls, model: Model) -> Model:
        return with_part(
            model, lambda x: getattr(x, "vision_model", x) if _has_text(x) else _body(x)
        )

    def prepare(self, pair: Tensor) -> None:
        batch = PictureBatch.of(pair)
        check_passes(self.model, batch, batch.take([1]), str([*pair.shape]))
        self.layout, self.lacking = examine(self.model, batch)

    def ask(self, whole: Views) -> QuerySet:
        views, pictures = replace(whole, kind=self.request.options.view), whole.pictures
        if views.kind == "mosaic":
            kinds = [] if pictures.labels is None else [numbered(pictures.labels)]
            views = replace(views, others=choose_others(kinds, pictures.place))

        def batches(views: Views, examples: Sequence[int]) -> Iterator[PictureBatch]:
            return self.in_batches(views, self.layout, examples)

        lacking = self.lacking | {Need.ANSWER: NO_ANSWER}
        return self.as_queries(views, self.layout, lacking, batches, "logit")


def _has_text(module: object) -> bool:
    return hasattr(module, "text_model")


def _body(module: object) -> object:
    """Drop any head, but keep a projection, which gives the features that people use."""
    return module if hasattr(module, "visual_projection") else getattr(module, "base_model", module)
