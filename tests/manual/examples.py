"""Run a page's examples as a reader would type them. As a script, redraw the pictures that follow the examples."""

import re
import shlex
import tomllib
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib import pyplot

from sojourn.cli import main

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```(?:\n+!\[[^\n]*\]\((.*?)\))?', re.DOTALL | re.MULTILINE)


def run_examples(*pages, redraw=False):
    """`python` and `sh` blocks are run, and a block with a title is saved as that file. `py` blocks are sketches."""
    names = {}
    for page in pages:
        for language, title, code, picture in BLOCK.findall(page.read_text("utf-8")):
            if title:
                Path(title).write_text(code, "utf-8")
            if language == "python":
                exec(compile(code, page.name, "exec"), names)
            elif language == "toml":
                tomllib.loads(code)
            elif language == "sh":
                for line in re.findall("^sojourn (.*)", code.replace("\\\n", ""), re.MULTILINE):
                    assert main(shlex.split(line, comments=True)) == 0, line
            if picture and redraw:
                pyplot.savefig(page.parent / picture, dpi=110)
            pyplot.close("all")
    return names


if __name__ == "__main__":
    for tutorial in sorted(ROOT.glob("docs/tutorial-*.md")):
        with TemporaryDirectory() as folder, chdir(folder):
            run_examples(tutorial, redraw=True)
