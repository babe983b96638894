"""The `sdc` command. Each command imports what it needs, so that help comes quickly."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from .. import __version__
from ..tasks.errors import SdcError
from ..tasks.workspace import Workspace
from .events import EVENTS_VARIABLE, Relay
from .terminal import Terminal

app = typer.Typer(
    help="SDC Bench: does the attention point at the evidence?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"sdc-bench {__version__}")
        raise typer.Exit


@app.callback()
def every_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    with suppress(SdcError, OSError):  # outside a workspace, or in a read-only one
        Workspace.find().link_code()


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Make a workspace with the default experiments."""
    from .new_workspace import create_workspace

    workspace = create_workspace(folder)
    print(f"Made a workspace in {workspace.root}. Go there and type: sdc run")


@app.command("list")
def list_presets() -> None:
    """Show the presets."""
    from ..tasks.params.presets import load_presets

    Terminal().show_presets(load_presets())


@app.command()
def run(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...",
            help="Experiments in params.yaml (all by default), or presets to copy there.",
        ),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Your own copy of the named experiment's data."),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            "-S",
            metavar="KEY=VALUE",
            help="Edit params.yaml first, as in experiments.cifar.train.seeds=[0,1].",
        ),
    ] = None,
) -> None:
    """Run experiments, then print their results and the report's path."""
    from .local_run import run_locally

    run_locally(Workspace.find(), names or [], overrides or [], data)


@app.command(hidden=True)
def stage(kind: str, name: Annotated[str, typer.Argument()] = "") -> None:
    """Do the work of one stage. dvc.yaml calls this."""
    from .stages import run_stage

    with _display() as display:
        run_stage(Workspace.find(), kind, name, display)


def main() -> None:
    try:
        app()
    except SdcError as error:
        _exit(str(error), error.exit_status)
    except OSError as error:  # such as a full disk
        _exit(f"{error.filename}: {error.strerror}." if error.filename else str(error), 1)


def _exit(message: str, status: int) -> None:
    _display().fail(message, status)
    sys.exit(status)


def _display() -> Relay | Terminal:
    return Relay() if os.environ.get(EVENTS_VARIABLE) else Terminal()
