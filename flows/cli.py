"""The `sdc` command. Each command imports what it needs, so that help comes quickly."""

import os
import signal
import sys
import traceback
from bdb import BdbQuit
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ..tasks.core.errors import InputError, SdcError, describe
from ..tasks.core.files import FORMAT_VERSION
from ..tasks.core.process import spare_the_collector
from ..tasks.core.version import __version__
from ..tasks.core.workspace import Stage, Workspace
from ..tasks.studies import use_own_studies
from .events import EVENTS_VARIABLE, PLAN_VARIABLE, Relay
from .terminal import Terminal

app = typer.Typer(
    help="SDC Bench: does the attention point at the evidence?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Yes = Annotated[bool, typer.Option("--yes", help="Delete without asking.")]
GroupsFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="A table of each example's name and group, such as a scan's patient."
    ),
]
AuditedModel = Annotated[
    str,
    typer.Argument(metavar="MODEL", help="The hub name or folder of a timm or transformers model."),
]
MapNames = Annotated[
    str,
    typer.Option(
        metavar="NAME,...", help="The maps to make. By default, those that suit the model."
    ),
]
ExampleCount = Annotated[
    int | None, typer.Option(metavar="N", help="Use only this many examples, drawn at random.")
]
TaskName = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="How to ask the model. By default, the task that fits it."),
]
LayerName = Annotated[
    str | None, typer.Option(metavar="MODULE", help="The module at which Grad-CAM is taken.")
]
ClassNames = Annotated[
    str,
    typer.Option(
        metavar="NAME,...", help="The model's classes in order, if it does not name them."
    ),
]
Revision = Annotated[str | None, typer.Option(help="The model's revision on the hub.")]
NoExamples = Annotated[
    bool,
    typer.Option(
        "--no-examples", help="Keep the examples' pictures, texts and names off the page."
    ),
]
SweptValue = Annotated[
    float | None, typer.Option(help="The swept value, if the experiment is a sweep.")
]
ObjectValues = Annotated[
    list[int] | None,
    typer.Option(
        "--object",
        metavar="VALUE",
        help="The value that marks the evidence in a mask. It may be repeated.",
    ),
]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"sdc-bench {__version__}")
        raise typer.Exit


@app.callback()
def every_command(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    need_no_workspace = ("score", "audit", "explain", "cite", "init", "doctor")
    if context.invoked_subcommand in need_no_workspace:
        return
    with suppress(SdcError, OSError):  # outside a workspace, or in a read-only one
        workspace = Workspace.find()
        use_own_studies(workspace.studies)
        if context.invoked_subcommand == "inspect":  # it only reads
            return
        workspace.make_folders()
        # `run` does it later, since a dry run changes nothing.
        if workspace.format() < FORMAT_VERSION and context.invoked_subcommand != "run":
            from ..tasks.stored.upgrade import upgrade_pipeline

            print(upgrade_pipeline(workspace), file=sys.stderr)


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
            help="Experiments or audits in params.yaml (all by default), presets to copy there, "
            "or the groups tour, paper and atlas.",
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
    yes: Annotated[
        bool,
        typer.Option(
            "--yes", help="Do not ask before starting `paper`, or retraining after an upgrade."
        ),
    ] = False,
    rescore: Annotated[
        bool, typer.Option("--rescore", help="Score the stored runs again, and train nothing.")
    ] = False,
    debug: Annotated[
        bool,
        typer.Option(
            "--debug", help="Run in this process alone, so that breakpoints and prints work."
        ),
    ] = False,
) -> None:
    """Run experiments, then print their results and the report's path."""
    from .local_run import Options, run_locally

    def confirm(question: str) -> None:
        if not yes and sys.stdin.isatty():
            typer.confirm(question, abort=True)

    options = Options(
        names=names or [],
        overrides=overrides or [],
        data=data,
        push=push,
        pull=pull,
        dry_run=dry_run,
        rescore=rescore,
        debug=debug,
    )
    if not debug:
        _refuse_breakpoints()
    _tidy_up_on_hangup()
    try:
        run_locally(Workspace.find(), options, confirm)
    except (KeyboardInterrupt, BdbQuit):
        print("\nStopped. Run again to resume.", file=sys.stderr)
        raise KeyboardInterrupt from None
    except SdcError as error:
        if debug and error.__cause__:
            traceback.print_exception(error.__cause__)
        raise


@app.command()
def status() -> None:
    """Show what is done, due, running, failed or out of date, and why."""
    from .upkeep import show_status

    show_status(Workspace.find())


@app.command()
def compare(
    first: Annotated[
        str,
        typer.Argument(
            metavar="FIRST",
            help="An audit, by name or folder; or EXPERIMENT, with :VARIANT or @REVISION.",
        ),
    ],
    second: Annotated[
        str | None,
        typer.Argument(
            metavar="[SECOND]", help="What to compare it with. By default, FIRST as it is now."
        ),
    ] = None,
) -> None:
    """Show paired differences between audits, experiments, or between git revisions."""
    from .upkeep import show_comparison

    show_comparison(first, second)


@app.command()
def export(
    name: Annotated[str, typer.Argument(metavar="NAME", help="An experiment of the guide study.")],
    variant: Annotated[str, typer.Argument(metavar="VARIANT")],
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    seed: Annotated[
        int | None, typer.Option(help="The seed of the run to export. By default, the first.")
    ] = None,
    at: SweptValue = None,
) -> None:
    """Write a fine-tuned model to a folder that timm or transformers loads."""
    from ..tasks.stored.export import export

    record, notice = export(Workspace.find(), name, variant, folder, seed, at)
    if notice:
        print(notice, file=sys.stderr)
    print(f"Wrote {record.variant} (seed {record.seed}) to {folder}.")


@app.command()
def remove(
    names: Annotated[list[str], typer.Argument(metavar="NAME...")], yes: Yes = False
) -> None:
    """Take experiments or audits out of params.yaml, and delete their outputs."""
    from .upkeep import remove

    remove(Workspace.find(), [*dict.fromkeys(names)], _before_deleting(yes))


@app.command()
def clean(yes: Yes = False) -> None:
    """Delete the stored runs that no experiment uses, and caches."""
    from .upkeep import clean

    clean(Workspace.find(), _before_deleting(yes))


@app.command()
def score(
    file: Annotated[
        list[Path],
        typer.Argument(
            metavar="MAPS...",
            help="With --masks, the maps as .npy, .npz, .safetensors or a folder. Without it, a "
            "table of attention and evidence, as Parquet, JSON Lines, NPZ or CSV.",
        ),
    ],
    masks: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="The evidence: an array, a folder of PNGs, or COCO, VOC or YOLO files.",
        ),
    ] = None,
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The pictures, for salience and overlays.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a page, tables and figures there.")
    ] = None,
    names: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The examples' names, one on each line, in the array's order."
        ),
    ] = None,
    sign: Annotated[
        str | None,
        typer.Option(
            metavar="positive|absolute",
            help="Keep the positive part of signed maps, or their size.",
        ),
    ] = None,
    axes: Annotated[str | None, typer.Option(help='The maps\' axes, such as "n c h w".')] = None,
    objects: ObjectValues = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Also score each group of rows. It may be repeated."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    groups: GroupsFile = None,
    no_examples: NoExamples = False,
) -> None:
    """Score attention that any other code produced, against its evidence."""
    from ..tasks.datasets.maps.axes import parse_axes
    from ..tasks.datasets.maps.examples import FileOptions
    from .score_file import score_files

    parsed = None if axes is None else parse_axes(axes)
    reading = FileOptions(
        images=images,
        names=names,
        axes=parsed,
        sign=sign,
        objects=objects or (),
        groups=groups,
        show_examples=not no_examples,
    )
    score_files(file, masks, reading, report, by or [], as_json)


@app.command()
def audit(
    model: AuditedModel,
    data: Annotated[
        str,
        typer.Option(
            metavar="PATH|NAME",
            help="Your pictures, texts or recordings with their evidence, or a built-in set. "
            "The sets are shapes, pets, cub and coco for pictures; ioi, induction, needle, xquad, "
            "reviews and names for text; and spoken-digits for speech.",
        ),
    ],
    view: Annotated[
        str,
        typer.Option(
            metavar="whole|corner|mosaic",
            help="Show each picture whole, cut to a corner, or among three others.",
        ),
    ] = "whole",
    maps: MapNames = "",
    examples: ExampleCount = None,
    sample: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="How many examples to edit. By default 64, and up to 256 if unclear."
        ),
    ] = None,
    masks: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="The masks or boxes, if they are not beside the pictures."
        ),
    ] = None,
    objects: ObjectValues = None,
    question: Annotated[
        str | None,
        typer.Option(help="The prompt of a vision-language or zero-shot model; {} is the label."),
    ] = None,
    lengths: Annotated[
        list[int] | None,
        typer.Option(
            "--length",
            metavar="TOKENS",
            help="The length of the prompts of needle. It may be repeated.",
        ),
    ] = None,
    revision: Revision = None,
    curves: Annotated[
        bool, typer.Option("--curves", help="Add deletion and insertion curves.")
    ] = False,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report.")] = Path(
        "audit"
    ),
    groups: GroupsFile = None,
    columns: Annotated[
        str | None,
        typer.Option(
            metavar="OURS=YOURS,...", help="Your table's names for our columns, as in text=review."
        ),
    ] = None,
    no_examples: NoExamples = False,
    task: TaskName = None,
    layer: LayerName = None,
    classes: ClassNames = "",
    multi_label: Annotated[
        bool, typer.Option("--multi-label", help="Each class has a sigmoid of its own.")
    ] = False,
    generate: Annotated[
        bool, typer.Option("--generate", help="Explain the model's own reply to each text.")
    ] = False,
    language: Annotated[
        str | None,
        typer.Option(metavar="CODE", help="The language of a translation, or of the speech."),
    ] = None,
    forbid: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Masks of where the model must not look.")
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(
            metavar="cpu|cuda[:N]",
            help="Where the model runs. By default on a GPU, if there is one.",
        ),
    ] = None,
    dtype: Annotated[
        str | None,
        typer.Option(
            metavar="TYPE",
            help="float32, bfloat16 or float16. By default, a large model keeps its own type.",
        ),
    ] = None,
    batch_size: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The examples in a batch. By default, as many as are fast and fit."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
    require: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[MAP.]VERDICT=WORD",
            help="Exit with status 1 unless this holds, as in shortcut=no.",
        ),
    ] = None,
) -> None:
    """Judge where a pretrained model looks, and whether it has a shortcut."""
    from .audit import run_audit

    options = {"view": view, "maps": maps, "limit": examples, "sample": sample, "curves": curves}
    options |= {"question": question, "lengths": lengths or (), "revision": revision}
    options |= {"columns": columns, "show_examples": not no_examples}
    options |= {"task": task, "layer": layer, "classes": classes, "multi_label": multi_label}
    options |= {"generate": generate, "language": language, "forbid": forbid}
    options |= {"masks": masks, "objects": objects or (), "groups": groups}
    options |= {"device": device, "dtype": dtype, "batch_size": batch_size}
    run_audit(model, data, out, as_json, require or (), **options)


@app.command()
def explain(
    model: AuditedModel,
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...",
            help="Pictures, recordings or folders of them; or a text, or a .txt file.",
        ),
    ],
    maps: MapNames = "",
    examples: ExampleCount = None,
    task: TaskName = None,
    layer: LayerName = None,
    classes: ClassNames = "",
    revision: Revision = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the page.")] = Path(
        "explained"
    ),
) -> None:
    """Show where a model looks, with no masks and no verdicts."""
    from .audit import run_explain

    options = {"maps": maps, "limit": examples, "task": task, "layer": layer, "classes": classes}
    run_explain(model, inputs, out, revision=revision, **options)


@app.command()
def cite(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="The hub name or folder of a language model.")
    ],
    data: Annotated[
        Path,
        typer.Option(
            metavar="FILE", help="Prompts, each with a question, its sources and perhaps an answer."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")] = Path(
        "cited"
    ),
    method: Annotated[
        str | None,
        typer.Option(
            metavar="blocks|heads|deletion", help="How to score a source. By default, blocks."
        ),
    ] = None,
    fit: Annotated[
        bool,
        typer.Option("--fit", help="Find the heads that cite well, save them, and cite nothing."),
    ] = False,
    heads: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Cite with the heads that --fit saved.")
    ] = None,
    template: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT|FILE", help="Your own prompt, with {sources} and {question} in it."
        ),
    ] = None,
    check: Annotated[
        int | None,
        typer.Option(metavar="N", help="How many prompts to check by deletion. By default 32."),
    ] = None,
    examples: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Use only this many prompts, drawn at random. With --fit, the default is 50.",
        ),
    ] = None,
    max_new_tokens: Annotated[
        int, typer.Option(metavar="N", help="The limit on a generated answer, with its thinking.")
    ] = 256,
    columns: Annotated[
        str | None,
        typer.Option(
            metavar="OURS=YOURS,...", help="Your file's names for our keys, as in sources=chunks."
        ),
    ] = None,
    revision: Revision = None,
) -> None:
    """Find which sources each statement of an answer came from."""
    if fit and (method not in (None, "heads") or check is not None):
        raise InputError("--fit only saves the heads, so it takes no --method or --check.")
    from ..tasks.audit.checks import require
    from .cite import run_cite, run_fit

    require("sentencex", "transformers")
    options = {"limit": examples, "max_new_tokens": max_new_tokens}
    options |= {"columns": columns, "revision": revision}
    if fit:
        run_fit(model, data, out, template, heads, **options)
    else:
        run_cite(model, data, out, template, heads=heads, method=method, check=check, **options)


@app.command()
def inspect(
    experiment: Annotated[
        str,
        typer.Argument(metavar="NAME|DIR", help="An experiment, an audit, or an audit's folder."),
    ],
    at: SweptValue = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The page's port. By default, any free one.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Open a page to edit a model's attention and see its answer change."""
    from ..tasks.inspect.server import serve

    serve(experiment, at, port, browser)


@app.command()
def remote(
    url: Annotated[str, typer.Argument(metavar="s3://BUCKET/FOLDER")],
    endpoint: Annotated[
        str | None, typer.Option(help="The address of an S3 service that is not AWS.")
    ] = None,
    region: Annotated[
        str | None, typer.Option(help="The bucket's region, if it is not your AWS default.")
    ] = None,
) -> None:
    """Set the S3 remote, where results are shared and a cluster keeps its runs."""
    from ..tasks.core.remote import set_remote

    set_remote(Workspace.find(), url, endpoint, region)
    print(f"The remote is {url}. Commit .dvc/config to share it; it holds no credentials.")


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The local server's port.")] = 4200,
) -> None:
    """Serve the Prefect deployment sdc/full, starting a local server if none is configured."""
    from .deployment import serve

    _tidy_up_on_hangup()
    serve(Workspace.find(), port)


@app.command()
def doctor(
    gpu: Annotated[
        bool, typer.Option("--gpu", help="Also check the GPU against the CPU, and time it.")
    ] = False,
) -> None:
    """Show what is installed, which device is usable, and what disk is free."""
    from .doctor import run_doctor

    run_doctor(gpu)


@app.command(hidden=True)
def stage(kind: str, name: Annotated[str, typer.Argument()] = "") -> None:
    """Do the work of one stage. dvc.yaml calls this."""
    from ..tasks.stages.pipeline import run_stage

    plan = os.environ.get(PLAN_VARIABLE)
    planned = None if plan is None else [Stage(*x.split("@")) for x in plan.split()]
    _refuse_breakpoints()
    with _display() as display:
        run_stage(Workspace.find(), Stage(kind, name), display, planned)


def main() -> None:
    _bypass_proxies_on_loopback()
    spare_the_collector()
    try:
        app()
    except (SdcError, OSError) as error:
        status = error.exit_status if isinstance(error, SdcError) else 1
        _display().fail(describe(error), status)
        sys.exit(status)


def _bypass_proxies_on_loopback() -> None:
    """Our own servers are there, for this process and for all that it starts."""
    listed = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    if listed != "*":
        hosts = dict.fromkeys(filter(None, [*listed.split(","), "127.0.0.1", "localhost"]))
        os.environ.update(dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(hosts)))


def _before_deleting(yes: bool) -> Callable[[str], None]:
    def confirm(question: str) -> None:
        if not (yes or sys.stdin.isatty()):
            raise InputError("nothing was deleted, as there is no terminal to ask in. Add --yes.")
        if not yes:
            typer.confirm(question, abort=True)

    return confirm


def _refuse_breakpoints() -> None:
    os.environ.setdefault("PYTHONBREAKPOINT", "sdc.tasks.core.plugins.refuse_breakpoint")


def _tidy_up_on_hangup() -> None:
    """A closed terminal then ends a command as Ctrl-C does. Under nohup it still goes on."""
    if sys.platform == "win32":
        raise InputError("pipelines need Linux or macOS. On Windows, install SDC Bench in WSL.")
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda number, _: sys.exit(128 + number))


def _display() -> Relay | Terminal:
    return Relay() if os.environ.get(EVENTS_VARIABLE) else Terminal()
