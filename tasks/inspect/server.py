"""The page and its one call, served on loopback."""

import socket
import webbrowser
from contextlib import suppress
from threading import Thread
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from ..errors import InputError, SdcError
from ..report.gallery import DEEPEST_VEIL, KEY
from ..report.pages import render
from ..trained import open_runs
from ..workspace import Workspace
from .bench import Workbench

HOST = "127.0.0.1"


class Question(BaseModel):
    run: int
    example: int
    attention: list[float] | None = None
    query: int | None = None


def serve(
    workspace: Workspace, experiment: str, at: float | None, port: int, browser: bool
) -> None:
    with open_runs(workspace, experiment, at) as runs:
        bench = Workbench(runs)
        bench.ask(run=0, example=0)  # what is damaged is named here, not in the browser
        try:
            listener = socket.create_server((HOST, port))
        except OSError as error:
            raise SdcError(f"cannot listen on port {port}: {error.strerror}.") from error
        url = f"http://{HOST}:{listener.getsockname()[1]}/"
        print(f"Inspecting {experiment} at {url} until you press Ctrl-C.", flush=True)
        if browser:
            # A text browser would block this thread, and wait for the server for ever.
            Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        with suppress(KeyboardInterrupt):
            uvicorn.Server(uvicorn.Config(make_app(bench), log_level="warning")).run([listener])


def make_app(bench: Workbench) -> FastAPI:
    app = FastAPI(openapi_url=None)  # its documentation pages would load outside scripts
    # Otherwise another site could read the examples, by pointing its own name at loopback.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])
    page = render(
        "inspect/page.html",
        experiment=bench.runs.experiment.name,
        runs=[f"{record.variant}, seed {record.seed}" for record in bench.records],
        examples=bench.examples,
        key=f"{KEY} {bench.study.figures.drawing_key(bench.shards.info)}",
        deepest_veil=DEEPEST_VEIL,
    )

    @app.get("/")
    def show() -> HTMLResponse:
        return HTMLResponse(page)

    @app.post("/ask")
    def ask(question: Question) -> dict[str, Any]:
        try:
            return bench.ask(question.run, question.example, question.attention, question.query)
        except InputError as error:
            raise HTTPException(400, str(error)) from error

    return app
