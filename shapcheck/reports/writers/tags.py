"""HTML in which text stays text. Only what `tag` made is left unescaped."""

import html
from collections.abc import Iterable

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


def _text(content: object) -> str:
    if content is None:
        return ""
    if isinstance(content, Markup):
        return content
    if isinstance(content, Iterable) and not isinstance(content, str):
        return "".join(map(_text, content))
    return html.escape(str(content))
