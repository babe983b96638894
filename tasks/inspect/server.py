"""The page and its one call, served on loopback."""

import os
import socket
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse, PlainTextResponse, Response
from pydantic import BaseModel

from ..core.errors import InputError, SdcError
from ..core.workspace import Workspace
from ..report.gallery import DEEPEST_VEIL, KEY
from ..report.pages import render
from ..report.study import figures_of
from ..stored.load import open_runs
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
    with open_runs(workspace, experiment, at) as (runs, notice):
        bench = Workbench(runs)
        bench.ask(run=0, example=0)  # what is damaged is named here, not in the browser
        try:
            listener = socket.create_server((HOST, port))
        except OSError as error:
            raise SdcError(f"cannot listen on port {port}: {error.strerror}.") from error
        url = f"http://{HOST}:{listener.getsockname()[1]}/"
        print(f"Inspecting {experiment} at {url} until you press Ctrl-C.", flush=True)
        if notice:
            print(notice, flush=True)
        if browser:
            # A text browser would block this thread, and wait for the server for ever.
            Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        with suppress(KeyboardInterrupt):
            uvicorn.Server(uvicorn.Config(make_app(bench, notice), log_level="warning")).run(
                [listener]
            )


def make_app(bench: Workbench, notice: str) -> FastAPI:
    app = FastAPI(openapi_url=None)  # its documentation pages would load outside scripts
    # Otherwise another site could read the examples, by pointing its own name at loopback.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])
    page = render(
        "inspect.html",
        Path(__file__).with_name("templates"),
        notice=notice,
        experiment=bench.runs.experiment.name,
        runs=[f"{record.variant}, seed {record.seed}" for record in bench.records],
        examples=bench.examples,
        key=f"{KEY} {figures_of(bench.study).drawing_key(bench.shards.info)}",
        deepest_veil=DEEPEST_VEIL,
    )

    @app.middleware("http")
    async def refuse_other_users(request: Request, answer: Any) -> Response:
        if request.client and _is_another_users(request.client.port, request.scope["server"][1]):
            return PlainTextResponse("This page is for the user who started it.", 403)
        return await answer(request)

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


def _is_another_users(client_port: int, server_port: int) -> bool:
    """On Linux, whose tables say who owns each socket. Root can read the workspace anyway."""
    ends = f":{client_port:04X}", f":{server_port:04X}"
    for table in Path("/proc/net").glob("tcp*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if (row[1][-5:], row[2][-5:]) == ends and int(row[7]) not in (0, os.getuid()):
                return True
    return False
