"""The page and its calls, served on loopback."""

import os
import socket
import time
import webbrowser
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from difflib import SequenceMatcher
from pathlib import Path
from threading import Thread
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from pydantic import BaseModel

from ..core.errors import InputError, SdcError
from ..core.results import SUMMARY, out_of_date
from ..core.workspace import Stage, Workspace
from ..params.load import load_params
from ..report.audit import EFFECT_IS
from ..report.gallery import KEY
from ..report.pages import render
from ..report.study import figures_of
from ..stored.citation_files import holds_citations
from ..stored.load import open_runs
from ..stored.origin import Origins
from .audits import AuditBench
from .bench import Workbench, check_range
from .edits import AskedAttention

HOST = "127.0.0.1"
WORDS_KEY = "Deeper orange is more weight, and the evidence is underlined in blue."
AUDIT_KEY = (
    "The weights are those that the head really applied, as shares of its weight on the segments. "
    "The table is of the answer's first token."
)

EDITS_KEY = "A violet frame marks your edit, and the figures are the weights that now apply."
SEARCH_SECONDS = 5  # for a wrong answer, at each asking

Bench = Workbench | AuditBench


class Question(BaseModel):
    run: int
    example: int
    attention: AskedAttention | None = None
    query: int | None = None


class Search(BaseModel):
    name: str


def serve(name: str, at: float | None, port: int, browser: bool) -> None:
    with _open(name, at) as (bench, values):
        bench.ask(0, 0)  # what is damaged is named here, not in the browser
        try:
            listener = socket.create_server((HOST, port))
        except OSError as error:
            raise SdcError(f"cannot listen on port {port}: {error.strerror}.") from error
        url = f"http://{HOST}:{listener.getsockname()[1]}/"
        print(f"Inspecting {name} at {url} until you press Ctrl-C.", flush=True)
        if values["notice"]:
            print(values["notice"], flush=True)
        if browser:
            # A text browser would block this thread, and wait for the server for ever.
            Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        app = make_app(bench, {"experiment": name, **values})
        with suppress(KeyboardInterrupt):
            uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


@contextmanager
def _open(name: str, at: float | None) -> Iterator[tuple[Bench, dict[str, Any]]]:
    """Also the page's values. A name in params.yaml comes before a folder."""
    is_folder = (Path(name) / SUMMARY).is_file()
    try:
        params = load_params(workspace := Workspace.find())
    except InputError:
        if not is_folder:
            raise
        yield _open_audit(Path(name), [])
        return
    if name in params.audits:
        with chdir(workspace.root):  # its paths are from there
            changes = Origins(workspace, params).changes(Stage("audit", name))
            yield _open_audit(workspace.results(name), changes)
    elif is_folder and name not in params.names:
        yield _open_audit(Path(name), [])
    else:
        with open_runs(workspace, name, at) as (runs, notice):
            bench = Workbench(runs)
            names = [f"{record.variant}, seed {record.seed}" for record in bench.records]
            key = f"{KEY} {EDITS_KEY} {figures_of(bench.study).drawing_key(bench.shards.info)}"
            values = {"choice": "Model", "runs": names, "examples": bench.examples, "key": key}
            yield bench, values | {"notice": notice, "effects": None}


def _open_audit(folder: Path, changes: list[str]) -> tuple[Bench, dict[str, Any]]:
    if holds_citations(folder):
        raise InputError(f"{folder}: holds citations, which have a page but no attention to edit.")
    bench = AuditBench(folder)
    key = WORDS_KEY if bench.queries.examples.words else KEY
    notice = out_of_date(folder.name, changes) if changes else bench.notice
    values = {"choice": "Head", "runs": bench.runs, "examples": bench.examples}
    values |= {"effects": [*bench.effects.values()], "effects_note": EFFECT_IS}
    return bench, values | {"key": f"{key} {EDITS_KEY} {AUDIT_KEY}", "notice": notice}


def make_app(bench: Bench, values: dict[str, Any]) -> FastAPI:
    app = FastAPI(openapi_url=None)  # its documentation pages would load outside scripts
    # Otherwise another site could read the examples, by pointing its own name at loopback.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])
    templates = Path(__file__).with_name("templates")
    page = render("inspect.html", templates, **values)

    @app.middleware("http")
    async def refuse_other_users(request: Request, answer: Any) -> Response:
        if request.client and _is_another_users(request.client.port, request.scope["server"][1]):
            return PlainTextResponse("This page is for the user who started it.", 403)
        return await answer(request)

    @app.get("/")
    def show() -> HTMLResponse:
        return HTMLResponse(page)

    @app.exception_handler(InputError)
    def refuse(request: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 400)

    @app.post("/ask")
    def ask(question: Question) -> dict[str, Any]:
        reply = bench.ask(question.run, question.example, question.attention, question.query)
        captions = (reply[x]["answer"].split() if reply["decoding"] else [] for x in ("own", "now"))
        return reply | {"changed": changed_words(*captions)}

    if isinstance(bench, AuditBench):

        @app.post("/find")
        def find(search: Search) -> dict[str, int]:
            return {"example": bench.find(search.name)}

    @app.post("/wrong")
    def wrong(question: Question) -> dict[str, Any]:
        example, note = next_wrong(bench, question.run, question.example)
        return {"example": example, "note": note}

    return app


def changed_words(before: list[str], after: list[str]) -> list[int]:
    """Give the places in `after` of the words that an edit brought in."""
    steps = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return [x for kind, _, _, start, end in steps if kind != "equal" for x in range(start, end)]


def next_wrong(bench: Bench, run: int, start: int) -> tuple[int, str]:
    """The example to show, and a note if it is no wrong answer. The search wraps around."""
    check_range("example", start, bench.examples)
    deadline = time.monotonic() + SEARCH_SECONDS
    for count in range(1, bench.examples):
        if bench.is_wrong(run, example := (start + count) % bench.examples):
            return example, ""
        if time.monotonic() > deadline:
            return example, f"None of the last {count:,} is known to be wrong. Ask again to go on."
    return start, "No other answer is known to be wrong."


def _is_another_users(client_port: int, server_port: int) -> bool:
    """On Linux, whose tables say who owns each socket. Root can read the workspace anyway."""
    ends = f":{client_port:04X}", f":{server_port:04X}"
    for table in Path("/proc/net").glob("tcp*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if (row[1][-5:], row[2][-5:]) == ends and int(row[7]) not in (0, os.getuid()):
                return True
    return False
