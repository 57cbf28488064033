"""Checks on where a command will write, made before the work begins."""

from pathlib import Path

from sojourn.errors import SojournError


def check_output(path: Path | None, *inputs: Path | None) -> None:
    if path is None:
        return
    from sojourn.records.reading import STANDARD_INPUT
    from sojourn.records.recall import is_among

    if is_among(path, tuple(Path("/dev/stdin") if str(each) == STANDARD_INPUT else each for each in inputs)):
        raise SojournError(f"{path} is one of this command's inputs, and would be lost. Write to another file.")
    if not path.parent.is_dir():
        raise SojournError(f"{path} cannot be written: there is no folder {path.parent}. Create it first.")


def check_outputs(paths: list[Path | None], *inputs: Path | None) -> None:
    wanted = [path for path in paths if path]
    for place, path in enumerate(wanted):
        check_output(path, *inputs)
        if path.resolve() in map(Path.resolve, wanted[:place]):
            raise SojournError(f"{path} is named for two outputs, so one would be lost. Give each its own file.")
