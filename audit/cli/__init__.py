"""The command line. Each family of commands is a module with a Typer `app`, named in FAMILIES.

A family imports only Typer and `options` at its top, and the rest inside the command that needs
it, because imports are most of a quick command's time.
"""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, NoReturn, cast

import typer
from typer.core import TyperGroup

from audit.cli.options import Config, Debug, Invocation, StoreFolder
from audit.terminal import tell
from trail.errors import AuditError

FAMILIES = (
    "ingest",
    "questions",
    "investigations",
    "verify",
    "erasure",
    "cost",
    "grants",
    "governance",
    "collect",
    "serve",
    "streams",
    "demo",
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"audit {version('audit')}")
        raise typer.Exit


def _root(
    config: Config = None,
    store: StoreFolder = None,
    debug: Debug = False,
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """Who read a table, who wrote it, and with which code.

    Rows go to stdout and notes to stderr. The exit code is 0 when done, 1 for findings or
    rejected records, and 2 when the command could not run.
    """


def build_commands() -> TyperGroup:
    app = typer.Typer(
        name="audit",
        callback=_root,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for family in FAMILIES:
        app.add_typer(import_module(f"audit.cli.{family}").app)
    root = cast(TyperGroup, typer.main.get_command(app))
    _hand_down_options(root)
    return root


def _hand_down_options(group: TyperGroup) -> None:
    """Let the options that belong to no one command also follow a command's name."""
    shared = [option for option in group.params if not option.expose_value]
    for command in group.commands.values():
        command.params.extend(shared)
        if isinstance(command, TyperGroup):
            _hand_down_options(command)


def _tune_process() -> None:
    # Imports make many objects that live to the end. Searching them for cycles, as they are made
    # and again at exit, frees nothing.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Polars gives freed memory back after half a second, and a bulk job then pages it all in again.
    # It also frees large buffers at once, and keeps a heap for each thread.
    allocator = "dirty_decay_ms:5000,oversize_threshold:0,narenas:1"
    os.environ.setdefault("_RJEM_MALLOC_CONF", allocator)
    # Arrow imports NumPy, whose BLAS threads would spin at the start and never be used.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    _tune_process()
    invocation = Invocation()
    try:
        build_commands().main(arguments, prog_name="audit", obj=invocation)
    except Exception as error:
        if invocation.debug:
            import traceback

            tell(*traceback.format_exc().splitlines())
        tell(f"audit: {_explain(error)}")
    sys.exit(2)  # Typer exits by itself unless something was raised.


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    message = " ".join(line.strip() for line in str(error).splitlines())
    if isinstance(error, AuditError | OSError):
        return message
    return f"unexpected {type(error).__name__}: {message} (--debug shows where)"
