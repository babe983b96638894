"""The tasks, one in each file, and the choice among them."""

from ...core.errors import InputError, unknown
from ..task import UNKNOWN, Architecture, Input, Task
from .caption import Caption
from .classify_image import ClassifyImage
from .classify_text import ClassifyText
from .detect import Detect
from .embed import Embed
from .encode_image import EncodeImage
from .encode_text import EncodeText
from .extract import Extract
from .fill_mask import FillMask
from .generate import Generate
from .rerank import Rerank
from .seq2seq import Seq2Seq
from .tag import Tag
from .transcribe import Transcribe
from .vision_language import VisionLanguage
from .zero_shot import ZeroShot

TASKS: dict[str, type[Task]] = {
    task.name: task
    for task in (
        ClassifyImage,
        EncodeImage,
        ZeroShot,
        Detect,
        ClassifyText,
        EncodeText,
        Extract,
        Rerank,
        Embed,
        FillMask,
        Tag,
        Generate,
        Seq2Seq,
        VisionLanguage,
        Caption,
        Transcribe,
    )
}


def find_task(name: str) -> type[Task]:
    if name not in TASKS:
        raise InputError(unknown("task", name, TASKS))
    return TASKS[name]


def choose_task(architecture: Architecture, name: str | None, takes: Input | None) -> type[Task]:
    """Check the task that the user named, or find the one that fits the model.

    `takes` is the kind of the data, if that is known. It decides for a model that takes two kinds.
    """
    allowed = ", ".join(x for x, task in TASKS.items() if task.allows(architecture))
    advice = f" With --task, it can be audited as: {allowed}." if allowed else ""
    if name is not None:
        if not find_task(name).allows(architecture):
            raise InputError(f"{architecture.name}: is no model for the task {name}.{advice}")
        return TASKS[name]
    fitting = [task for task in TASKS.values() if task.fits(architecture)]
    fitting = [task for task in fitting if task.takes == takes] or fitting
    fitting = [x for x in fitting if not any(x in y.__mro__[1:] for y in fitting)]  # the narrower
    if len(fitting) == 1:
        return fitting[0]
    if fitting or architecture.head == UNKNOWN:
        names = ", ".join(x.name for x in fitting) or allowed
        raise InputError(f"{architecture.name}: its task is unclear. Choose with --task: {names}.")
    what = f"has a head for {architecture.head}" if architecture.head else "takes other inputs"
    cause = f"{what}, and we have no such task. We have: {', '.join(TASKS)}"
    raise InputError(f"{architecture.name}: {cause}.{advice}")
