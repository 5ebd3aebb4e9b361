"""YAML as people type it, with errors that never quote it: any value may be a password."""

import re
from pathlib import Path

import yaml

from ..core.errors import PestwatchError

QUOTE_IT = "put a value that starts with a symbol, or holds a comma, ': ' or ' #', in 'single quotes'"

# Pasted from a page or a message, they look like spaces and are none to YAML.
_PLAIN_SPACES = str.maketrans("\xa0\u2007\u202f\u3000", "    ")
_HINTS = {"\t": "indent with spaces", "`": f"remove any line of backticks, and {QUOTE_IT}"}
_STANDARD_TAG = re.compile(r"tag:yaml.org,2002:(str|int|float|bool)")


class YamlText:
    def __init__(self, path: Path, content: bytes) -> None:
        self._path = path
        try:
            self._typed: str = yaml.reader.Reader(content).buffer.removesuffix("\0")
        except yaml.YAMLError:
            raise PestwatchError(f"{path} is not UTF-8 text; save it as UTF-8") from None

    def compose(self) -> yaml.Node | None:
        text = self._typed.translate(_PLAIN_SPACES)
        try:
            node: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            mark = error.context_mark if "simple key" in str(error.context) else error.problem_mark
            hints = (hint for symbol, hint in _HINTS.items() if repr(symbol) in str(error.problem))
            hint = next(hints, f"check its indent, and {QUOTE_IT}")
            raise self.error(mark.line if mark else 0, f"this cannot be read as YAML; {hint}") from None
        self._refuse_swallowed_text(list(yaml.parse(text, yaml.SafeLoader)))
        return node

    def as_typed(self, node: yaml.ScalarNode) -> str:
        """The value with its own no-break spaces."""
        typed = self._typed[node.start_mark.index : node.end_mark.index]
        typed = typed[1:-1] if node.style in ("'", '"') else typed
        return typed if typed.translate(_PLAIN_SPACES) == node.value else str(node.value)

    def runs_into_comment(self, node: yaml.Node) -> bool:
        """Whether `#more` follows a value with no quotes, and so may be meant as a part of it."""
        rest = self._typed[node.end_mark.index :].partition("\n")[0].strip()
        return not getattr(node, "style", None) and rest.startswith("#") and bool(rest[1:2].strip())

    def error(self, line_index: int, problem: str) -> PestwatchError:
        return PestwatchError(f"{self._path}, line {line_index + 1}: {problem}")

    def _refuse_swallowed_text(self, events: list[yaml.Event]) -> None:
        """YAML takes a word that starts with ! for a type, and one with & for a label, and drops it."""
        used = {event.anchor for event in events if isinstance(event, yaml.AliasEvent)}
        for event in events:
            if isinstance(event, yaml.ScalarEvent):
                is_type = not event.tag or (event.value and _STANDARD_TAG.fullmatch(event.tag))
                if not is_type or (event.anchor and event.anchor not in used):
                    raise self.error(event.start_mark.line if event.start_mark else 0, QUOTE_IT)
