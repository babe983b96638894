"""The `sdc` command. Each command imports what it needs, so that help comes quickly."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from .. import __version__
from ..tasks.errors import SdcError, describe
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
        Workspace.find().repair()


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
            help="Experiments in params.yaml (all by default), presets to copy there, "
            "or the groups tour and paper.",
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
    push: Annotated[bool, typer.Option("--push", help="Send the results to the remote.")] = False,
    pull: Annotated[bool, typer.Option(help="Take what the remote has before computing.")] = True,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what it would do.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Start `paper` without asking.")] = False,
) -> None:
    """Run experiments, then print their results and the report's path."""
    from .local_run import run_locally

    def confirm() -> None:
        if not yes and sys.stdin.isatty():
            typer.confirm("Start?", abort=True)

    try:
        run_locally(
            Workspace.find(), names or [], overrides or [], data, push, pull, dry_run, confirm
        )
    except KeyboardInterrupt:
        print("\nStopped. Run again to resume.", file=sys.stderr)
        raise


@app.command()
def score(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Parquet, JSON Lines, NPZ or CSV.")],
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Also score each group of rows. It may be repeated."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score attention that any other code produced, against its evidence."""
    from .score_file import score_file

    score_file(file, by or [], as_json)


@app.command()
def inspect(
    experiment: Annotated[str, typer.Argument(metavar="EXPERIMENT")],
    at: Annotated[float | None, typer.Option(help="The value, if it is a sweep.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="By default, any free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Open a page to edit a trained model's attention and see its answer change."""
    from ..tasks.inspect.server import serve

    serve(Workspace.find(), experiment, at, port, browser)


@app.command()
def remote(
    url: Annotated[str, typer.Argument(metavar="s3://BUCKET/FOLDER")],
    endpoint: Annotated[str | None, typer.Option(help="Of an S3 service that is not AWS.")] = None,
    region: Annotated[str | None, typer.Option(help="If it is not your AWS default.")] = None,
) -> None:
    """Set the S3 remote, where results are shared and a cluster keeps its runs."""
    from ..tasks.remote import set_remote

    set_remote(Workspace.find(), url, endpoint, region)
    print(f"The remote is {url}. Commit .dvc/config to share it; it holds no credentials.")


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="Of the local server.")] = 4200,
) -> None:
    """Serve the Prefect deployment sdc/full, starting a local server if none is configured."""
    from .deployment import serve

    serve(Workspace.find(), port)


@app.command(hidden=True)
def stage(kind: str, name: Annotated[str, typer.Argument()] = "") -> None:
    """Do the work of one stage. dvc.yaml calls this."""
    from .stages import run_stage

    with _display() as display:
        run_stage(Workspace.find(), kind, name, display)


def main() -> None:
    try:
        app()
    except (SdcError, OSError) as error:
        status = error.exit_status if isinstance(error, SdcError) else 1
        _display().fail(describe(error), status)
        sys.exit(status)


def _display() -> Relay | Terminal:
    return Relay() if os.environ.get(EVENTS_VARIABLE) else Terminal()
