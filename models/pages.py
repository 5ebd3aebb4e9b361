"""The HTML pages of `eval` and `compare`. They have no script, and make no request."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from ..edge.core.files import atomic_path

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { max-width: 76rem; margin: 1.5rem auto; padding: 0 1rem; background: #fff; color: #1d2721;
  font: 15px/1.4 system-ui, sans-serif; overflow-wrap: anywhere; }
h2 { margin: 1.6em 0 .3em; font-size: 1.1em; }
p { margin: .4em 0; }
img { max-width: 100%; vertical-align: top; }
figure { display: inline-block; width: 144px; margin: .5em .5em 0 0; font-size: .85em; vertical-align: top; }
.wide { overflow-x: auto; }
table { font-size: .9em; border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap; }
th, td { padding: .25em .6em; border-bottom: 1px solid #e3e7e0; text-align: right; }
th:first-child, td:first-child { padding-left: 0; text-align: left; }
"""


def write_page(path: Path, title: str, parts: Iterable[str]) -> None:
    """`parts` are HTML."""
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(title)}</title><style>{_STYLE}</style></head>
<body><h1>{escape(title)}</h1>{"".join(parts)}</body></html>
"""
    with atomic_path(path) as partial:
        partial.write_text(page, "utf-8", errors="replace")  # a file's name need not be Unicode


def heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], title: str) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f'{heading(title)}<div class="wide"><table>{line("th", headers)}{body}</table></div>'


def picture(content: bytes, kind: str, description: str) -> str:
    encoded = base64.b64encode(content).decode()
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{encoded}">'
