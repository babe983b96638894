"""Hand a model and its data to the model's task, and record what was read."""

import os
from collections.abc import Iterable
from dataclasses import is_dataclass, replace
from typing import Any

from ..core.device import in_full_precision
from ..core.errors import InputError, unknown
from ..core.names import shown_name, without_folders
from .checks import naming_lack_of_memory
from .data import built_in_name, cache_folder
from .loading import settings_digest
from .methods import BUILT_IN, Need
from .model import Model
from .placement import name_of
from .queries import QuerySet
from .settings import ONLY_FOR, Options
from .task import Request, Task
from .tasks import TASKS


def open_queries(model: Model, data: Any, request: Request | None = None) -> QuerySet:
    """A file or folder of a built-in name comes before that set."""
    request, task = request or Request(), TASKS[model.task]
    _check_fit(model, task, data, request.options)
    with in_full_precision(), naming_lack_of_memory(model.name):
        queries = task(replace(model, batch_size=request.options.batch_size), request).open(data)
    model, task = queries.model, TASKS[queries.model.task]
    preprocessing = model.preprocessing or "none, since the inputs came ready"
    about = {"task": task.name, "kind": task.kind, "takes": task.takes, **queries.about}
    about |= {"preprocessing": preprocessing, "dtype": name_of(model.dtype)}
    about["digests"] = {**about["digests"], "config": settings_digest(model)}
    notes = [*queries.examples.notes, *model.notes]
    notes.append(f"The task is {task.name}, and the preprocessing is {preprocessing}.")
    if cause := queries.lacking.get(Need.BACKWARD):
        lost = (
            k
            for k, x in BUILT_IN.items()
            if {Need.BACKWARD, Need.GRADIENTS, Need.GRID} & {*x.needs}
        )
        notes.append(f"The maps {', '.join(lost)} are lost, since {cause}.")
    if date := getattr(model.processor, "fixed_date", None):
        about["date"] = date
        notes.append(f"The chat template is told that today is {date}.")
    examples = replace(queries.examples, notes=notes, may_be_shown=request.options.show_examples)
    return replace(queries, about=about, examples=examples)


def _check_fit(model: Model, task: type[Task], data: Any, options: Options) -> None:
    is_rows = isinstance(data, Iterable) or hasattr(data, "__getitem__")
    if not (is_rows or isinstance(data, os.PathLike) or is_dataclass(data)):
        raise InputError("examples: must be a path, a built-in name, or rows.")
    if (name := built_in_name(data)) is not None and name not in task.sets:
        if not any(name in x.sets for x in TASKS.values()):
            raise InputError(
                f"{data}: no such file or folder, and {unknown('set', name, task.sets)}"
            )
        choices = f" Choose from: {', '.join(task.sets)}." if task.sets else ""
        is_alike = any(name in x.sets and x.takes == task.takes for x in TASKS.values())
        cause = f"has the task {task.name}, which {name} does not suit"
        cause = cause if is_alike else f"takes {task.takes}, which {name} is not"
        raise InputError(f"{model.name}: {cause}.{choices}")
    taken, usual = (*task.options, *["lengths"] * (name == "needle")), Options()
    given = (x for x in ONLY_FOR if getattr(options, x) != getattr(usual, x))
    if key := next((x for x in given if x not in taken), None):
        raise InputError(f"{key}: is only for {ONLY_FOR[key]}, and the task is {task.name}.")


def without_paths(queries: QuerySet, options: Options) -> QuerySet:
    """What is meant to be shared has no more of a path than its last name."""
    model, data = queries.model.name, queries.about["data"]
    paths = [
        x
        for x in (model, data, options.masks, options.forbid, options.groups)
        if x and shown_name(x) != x
    ]
    notes = [without_folders(x, [*paths, cache_folder()]) for x in queries.examples.notes]
    return replace(
        queries,
        model=replace(queries.model, name=shown_name(model)),
        about={**queries.about, "data": shown_name(data)},
        examples=replace(queries.examples, notes=notes),
    )
