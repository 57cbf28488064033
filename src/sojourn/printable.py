"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """Spell out control characters, so that names from a table cannot steer the terminal."""
    return "".join(mark if mark.isprintable() or mark == "\n" else repr(mark)[1:-1] for mark in text)
