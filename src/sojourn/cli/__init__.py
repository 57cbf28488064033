"""The `sojourn` command: parse, call the library, print. Imports wait until a command needs them."""

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Callable

from cyclopts import App

from sojourn import __version__
from sojourn.cli.check import check
from sojourn.cli.compare import compare
from sojourn.cli.demo import demo
from sojourn.cli.fit import fit
from sojourn.cli.init import init
from sojourn.cli.predict import predict
from sojourn.cli.report import report
from sojourn.cli.rows import rows
from sojourn.cli.simulate import simulate
from sojourn.errors import FitWarning, SojournError
from sojourn.printable import printable

app = App(
    name="sojourn", help="Learn event rates from longitudinal records.", version=__version__, help_format="plaintext"
)
_COMMANDS: list[Callable[..., object]] = [demo, init, check, fit, report, predict, simulate, compare, rows]
for order, command in enumerate(_COMMANDS):
    app.command(command, sort_key=order)


def main(arguments: list[str] | None = None) -> int:
    atexit.register(gc.freeze)  # a last collection of all that was imported would add a fifth to a short command
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal's encoding lacks
    try:
        with warnings.catch_warnings(action="ignore", category=FitWarning):  # the summary says the same
            warnings.showwarning = _complain
            return int(app(arguments, result_action="return_value") or 0)
    except SojournError as error:
        _complain(error)
        return 1
    except MemoryError:
        _complain("out of memory. Give --memory, or use fewer terms or states.")
        return 1
    except BrokenPipeError:
        sys.stdout = None  # nothing more can be flushed
        return 141
    except KeyboardInterrupt:
        return 130


def _complain(message: object, *_: object, **__: object) -> None:

    print(f"sojourn: {printable(str(message))}", file=sys.stderr)
