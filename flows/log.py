"""The workspace's log, for all that Prefect, Ray, the stages and their libraries would print."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler
from typing import TextIO

from ..tasks.core.workspace import Workspace

LOG_BYTES = 10**7


def log_to_file(workspace: Workspace, *replaced: type[logging.Handler]) -> None:
    kinds = (RotatingFileHandler, *replaced)
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        if isinstance(logger, logging.Logger):
            logger.handlers = [x for x in logger.handlers if not isinstance(x, kinds)]
    file = RotatingFileHandler(workspace.log, maxBytes=LOG_BYTES, backupCount=1, encoding="utf-8")
    file.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s"))
    logging.root.addHandler(file)
    logging.getLogger("sdc").setLevel(logging.INFO)
    logging.raiseExceptions = False  # a full disk gets one message, not one for each line


@contextmanager
def printing_to_the_log(workspace: Workspace) -> Iterator[TextIO]:
    """For this process and those that it starts. Gives a way to the terminal meanwhile."""
    streams = {1: sys.stdout, 2: sys.stderr}
    saved = {number: os.dup(number) for number in streams}

    def point(number: int, target: int) -> None:
        with suppress(OSError):  # the disk may be full
            streams[number].flush()
        os.dup2(target, number)

    with (
        workspace.log.open("a") as log,
        os.fdopen(
            saved[1], "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors
        ) as terminal,
        os.fdopen(saved[2], "w"),
    ):
        for number in streams:
            point(number, log.fileno())
        try:
            yield terminal
        finally:
            for number, original in saved.items():
                point(number, original)
