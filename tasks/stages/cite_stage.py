"""An audit with `task: cite` -> results/<audit>, doing on Ray only what the store lacks."""

from pathlib import Path

import torch

from ..cite import work
from ..cite.citing import open_prompts
from ..cite.heads import FittedHeads
from ..cite.model import load_generator
from ..cite.results import cite_and_check
from ..cite.settings import CiteSettings
from ..core.display import Display
from ..core.files import write_whole
from ..stored.citation_files import dump_citations
from ..stored.origin import Origins
from ..stored.revisions import pin_revision, pinned_revision
from .audit_stage import stored_runner


def cite_stage(
    origins: Origins, name: str, settings: CiteSettings, folder: Path, display: Display, debug: bool
) -> None:
    given, workspace = open_prompts(settings.data, settings), origins.workspace
    fitted = FittedHeads.read(settings.heads) if settings.heads else None
    pinned = settings.revision or pinned_revision(workspace, name, settings.model)
    model = load_generator(settings.model, torch.device("cpu"), revision=pinned)
    pin_revision(workspace, name, settings.model, model.revision)
    # A piece holds its prompt and its method, so a longer file of prompts costs only the new ones.
    made_from = [model.revision, str(origins.code.fingerprint(work.__name__))]
    with stored_runner(origins, name, made_from, model, display, debug) as runner:
        found = cite_and_check(model, given, settings, fitted, runner, display.progress)
    for path, content in dump_citations(found).items():
        write_whole(folder / path, content)
