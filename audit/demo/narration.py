"""What the demo prints: its own words, and commands with their real output."""

import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

from audit import terminal
from audit.cli import main
from audit.render.lines import hang
from trail.errors import AuditError


def say(*lines: str) -> None:
    terminal.emit((terminal.visible(line) + "\n" for line in lines), sys.stdout)


def heading(title: str) -> None:
    say("", title, "=" * len(title))


def audit(*arguments: str) -> None:
    """Show a command and run it, in this process, since imports are most of its time."""
    say("", f"$ audit {shlex.join(arguments)}")
    rows, notes, code = StringIO(), StringIO(), None
    try:
        with redirect_stdout(rows), redirect_stderr(notes):
            main(arguments)
    except SystemExit as ended:
        code = ended.code
    hung = (line for note in notes.getvalue().splitlines() for line in hang(note, terminal.width()))
    say(*rows.getvalue().splitlines(), *hung)
    if code:
        raise AuditError(f"the demo stops, since that command exited with {code}")
