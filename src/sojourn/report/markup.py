"""Pieces of HTML. Every function escapes the text that it is given; `Html` is what needs no more of that."""

import io
import warnings
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from html import escape

import matplotlib
from matplotlib.figure import Figure

from sojourn.printable import printable

_PIXELS_AN_INCH = 96
_LEAST_SCALE = 0.62  # of a picture, below which its text is too small to read


class Html(str):
    pass


def tag(name: str, /, *content: object, **attributes: object) -> Html:
    spelled = "".join(f' {key.rstrip("_")}="{escape(str(value))}"' for key, value in attributes.items())
    return Html(f"<{name}{spelled}>" + (f"{joined(content)}</{name}>" if content else ""))


def joined(pieces: Iterable[object]) -> Html:
    return Html("".join(each if isinstance(each, Html) else escape(printable(str(each))) for each in pieces))


def facts(pairs: Mapping[str, object]) -> Html:
    return tag("dl", "", *(joined([tag("dt", name), tag("dd", value)]) for name, value in pairs.items()))


def table(headings: Sequence[str], rows: Iterable[Iterable[object]], caption: str = "") -> Html:
    head = tag("tr", *(tag("th", each, scope="col") for each in headings))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return wide(tag("table", tag("caption", caption) if caption else "", head, *body))


def wide(content: Html) -> Html:
    return tag("div", content, class_="wide")


def embedded(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"


def picture(figure: Figure, description: str) -> Html:
    """As an image, a drawing can run no script and cannot restyle the page. Its text is set by the browser."""
    drawing = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sojourn"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(drawing, format="svg", dpi=150, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    width, height = (round(_PIXELS_AN_INCH * inches) for inches in figure.get_size_inches())
    source, style = embedded("image/svg+xml", drawing.getvalue()), f"min-width:{_LEAST_SCALE * width:.0f}px"
    return wide(tag("img", alt=description, width=width, height=height, style=style, src=source))
