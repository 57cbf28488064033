"""Set sojourn up in its own environment, then run it: `python run.py demo`, or `test`, `lint` or `docs`.

Any other arguments go to the `sojourn` command. The environment is `.venv`, or the folder that SOJOURN_VENV names.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TASKS = {
    "test": [["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]],
    "lint": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]],
    "docs": [["mkdocs", "build", "--strict"]],
}


def prepared_python(extra):
    """Install, unless that was done for this extra since pyproject.toml last changed."""
    home = Path(os.environ.get("SOJOURN_VENV", ROOT / ".venv"))
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(home, with_pip=True)
    receipt, wanted = home / f"installed-{extra or 'core'}", (ROOT / "pyproject.toml").read_bytes()
    if not receipt.exists() or receipt.read_bytes() != wanted:
        print(f"Installing into {home}.", file=sys.stderr)
        run([python, "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}[{extra}]" if extra else ROOT])
        receipt.write_bytes(wanted)
    return python


def run(command, folder=None):
    if status := subprocess.call(command, cwd=folder):
        sys.exit(status)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("sojourn needs Python 3.11 or later.")
    task = sys.argv[1] if len(sys.argv) > 1 else ""
    if task in TASKS:
        python = prepared_python(task)
        for command in TASKS[task]:
            run([python, "-m", *command, *sys.argv[2:]], ROOT)
    else:
        run([prepared_python(None), "-m", "sojourn", *sys.argv[1:]])
