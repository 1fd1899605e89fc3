"""HTML in which text stays text. Only what `tag` made is left unescaped."""

import base64
import hashlib
import html
import io
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import Any

_VOID = frozenset({"br", "img", "meta"})


class Markup(str):
    """Finished HTML. Any operation on it gives a plain string, which is escaped again."""


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """An element. A child is text, markup, None or an iterable of these.

    `class_` and `aria_label` stand for `class` and `aria-label`. An attribute that is None or False
    is left out. A page allows no `style` attribute, so use the classes of style.css.
    """
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{"" if value is True else _text(value)}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    return Markup(f"<{name}{pairs}>" + ("" if name in _VOID else f"{_text(children)}</{name}>"))


def table(heads: Sequence[object], rows: Iterable[Iterable[object]]) -> Markup:
    """A plain table, which scrolls sideways on a narrow screen."""
    head = tag("thead", tag("tr", (tag("th", cell, scope="col") for cell in heads)))
    body = tag("tbody", (tag("tr", (tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body), class_="scroll")


def figure(drawing: Any, alt: str) -> Markup:
    """A matplotlib figure as an image that is part of the page."""
    png = io.BytesIO()
    drawing.savefig(png, format="png", dpi=80)
    return tag("img", src=f"data:image/png;base64,{_base64(png.getvalue())}", alt=alt)


def page(title: str, *body: object) -> str:
    """One file, which runs no script and loads nothing."""
    style = _style()
    digest = _base64(hashlib.sha256(style.encode()).digest())
    policy = (
        f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", style),
    )
    content = tag("body", tag("main", body), class_="shapcheck")
    return f"<!doctype html>\n{tag('html', head, content, lang='en')}\n"


def fragment(*body: object) -> str:
    """The same for a notebook's cell. Every rule of the style is scoped to the fragment."""
    return str(tag("div", tag("style", _style()), tag("main", body), class_="shapcheck"))


def _text(content: object) -> str:
    if content is None:
        return ""
    if isinstance(content, Markup):
        return content
    if isinstance(content, Iterable) and not isinstance(content, str):
        return "".join(map(_text, content))
    return html.escape(str(content))


def _style() -> Markup:
    return Markup((resources.files(__package__) / "style.css").read_text(encoding="utf-8"))


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
