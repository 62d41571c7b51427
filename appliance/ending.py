"""How `bench` and `bench-host` end. Exit 1 is a finding about the machine, and never an accident."""

import atexit
import gc
import sys
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

import typer
from typer.core import TyperGroup

from appliance import streams
from appliance.errors import CRASHED, BenchError, Interrupted, NotReadyError
from appliance.masking import masked_text
from appliance.report.text import visible
from appliance.version import __version__

DECIDED = (0, 1, 4)  # the exit codes that say that the command did its work
hide_names: Callable[[str, bool], str] | None = None
"""Under `--anonymous`, it is given each error's text, and whether that is a traceback."""


class GuardedGroup(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (EOFError, BrokenPipeError) as error:  # typer would make these exit 1
            raise RuntimeError(f"{type(error).__name__}: {error}") from error


def ending_of(error: BaseException) -> tuple[int, str]:
    """The exit code, and what to say."""
    if isinstance(error, Interrupted):
        return error.exit_code, "Interrupted before anything had run."
    if isinstance(error, BenchError):
        return error.exit_code, _shown(f"Error: {error}", is_crash=False)
    apology = (
        f"Error: bench {__version__} crashed. This says nothing about the machine. Please report it, "
        "with the lines above and the file that `bench bundle [RUN] --output bundle.zip` writes."
    )
    return CRASHED, _shown("".join(traceback.format_exception(error)), is_crash=True) + apology


def _shown(text: str, *, is_crash: bool) -> str:
    try:
        return hide_names(masked_text(text), is_crash) if hide_names else masked_text(text)
    except Exception:  # the crash may be in that very code
        return "Error: its text cannot be made anonymous. Leave out --anonymous to see it.\n"


def run_to_end(app: typer.Typer, name: str) -> NoReturn:
    global hide_names
    hide_names = None
    streams.install()
    atexit.register(gc.freeze)  # or Python spends a fifth of a second on garbage as it exits
    code: object = 0
    try:
        app(prog_name=name)
    except SystemExit as end:
        code = end.code or 0
    except (Exception, Interrupted) as error:
        code, message = ending_of(error)
        _say(message)
    if not isinstance(code, int):  # sys.exit("text") would be exit 1
        _say(str(code))
        code = CRASHED
    sys.stdout.flush()
    if streams.failures:
        _say(f"Error: Cannot write to standard output: {streams.failures[0].strerror}.")
        code = NotReadyError.exit_code if code in DECIDED else code
    sys.exit(code)


def _say(text: str) -> None:
    """Without rich, which may be what has failed."""
    print(*map(visible, text.split("\n")), sep="\n", file=sys.stderr)
