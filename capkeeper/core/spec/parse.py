"""Read YAML or JSON into plain data that remembers its lines.

Scalars stay text, and the models decide what they mean. That is how the tag value `1.10` stays
`1.10`, and how zone `1` and zone `"1"` come out the same.
"""

import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from capkeeper.core.spec.problems import BadInput, Path, Problem, quoted

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_ENTRIES = 250
MAX_VALUES = 10_000

_NULLS = {"", "~", "null", "Null", "NULL"}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(?P<fraction>\.[0-9]+)?")
_HINTS = {
    "character '\\t'": "use spaces, not tabs",
    "scanning an alias": "quote a value that starts with *",
    "character '@'": "quote a value that starts with @",
    "mapping values are not allowed": "check the indentation, and that a space follows each key's colon",
}


class Bare(str):
    """A scalar written without quotes."""


def typed(value: Any) -> Any:
    """Give bare scalars their JSON types, for data that passes through with no model."""
    match value:
        case dict():
            return {str(key): typed(item) for key, item in value.items()}
        case list():
            return [typed(item) for item in value]
        case Bare() if value.lower() in ("true", "false"):
            return value.lower() == "true"
        case Bare() if number := _NUMBER.fullmatch(value):
            return float(value) if number["fraction"] else int(value)
        case Bare():
            return str(value)
    return value


def as_json(value: Any) -> str:
    """Write a document's data so that it reads back the same, with a bare `1.10` spelt as it was."""
    match value:
        case dict():
            return "{" + ",".join(f"{json.dumps(key)}: {as_json(item)}" for key, item in value.items()) + "}"
        case list():
            return "[" + ",".join(map(as_json, value)) + "]"
        case Bare() if not isinstance(typed(value), str):
            return str(value)
    return json.dumps(value)


@dataclass
class Document:
    data: Any = None
    lines: dict[Path, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def problem(self, path: Path, message: str) -> Problem:
        """Return a problem at the line of `path`, or of the nearest value that contains it."""
        places = (path[:length] for length in range(len(path), -1, -1))
        return Problem(message, path, next((self.lines[p] for p in places if p in self.lines), 1))


def read_document(content: bytes) -> Document:
    """Read a document. What stops the reading raises `BadInput`, and milder problems are left in it."""
    if len(content) > MAX_BYTES:
        raise BadInput(Problem(f"larger than the limit of {MAX_BYTES // 1024} KiB", line=1))
    text = _decode(content)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _Builder(YAML(typ="safe", pure=True).parse(text)).build()
    except MarkedYAMLError as error:
        raise BadInput(_syntax_problem(error, text)) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise BadInput(Problem(f"the character U+{error.character:04X} is not allowed", line=line)) from None
    except (ValueError, OverflowError, AssertionError) as error:
        # The parser lets these out for escapes that are no character and for unknown directives.
        raise BadInput(Problem(f"not valid YAML or JSON: {error}", line=1)) from None


def _decode(content: bytes) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(Problem("not UTF-8 or UTF-16 text; save the file as UTF-8", line=line)) from None


def _syntax_problem(error: MarkedYAMLError, text: str) -> Problem:
    line = (error.problem_mark or error.context_mark).line + 1
    context = error.context
    # An unclosed quote or bracket is noticed far from where it was opened.
    if context and error.context_mark and error.context_mark.line + 1 != line:
        context += f" that starts on line {error.context_mark.line + 1}"
    cause = ", ".join(part for part in (context, error.problem) if part)[:300]
    hint = next((f"; {hint}" for sign, hint in _HINTS.items() if sign in cause), "")
    if pasted := re.search(r"(^ *|[:-])\xa0", text, re.MULTILINE):
        hint = f"; line {text.count('\n', 0, pasted.end()) + 1} has a no-break space in place of a space"
    return Problem(f"not valid YAML or JSON: {cause}{hint}", line=line)


class _Builder:
    """Builds data from the parser's events, so that a limit stops it before the work is done."""

    def __init__(self, stream: Iterator[Any]) -> None:
        self.stream = stream
        self.document = Document()
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.values = 0
        self.characters = 0

    def build(self) -> Document:
        for event in self.stream:
            if isinstance(event, events.DocumentStartEvent):
                data = self._value(next(self.stream), ())
                if self.document.data is None:
                    self.document.data = data
                elif data is not None:
                    raise _stop(event, "a second document starts here; a file holds one stack")
        return self.document

    def _value(self, event: Any, path: Path) -> Any:
        self.document.lines.setdefault(path, event.start_mark.line + 1)
        _check_depth(event, len(path))
        if isinstance(event, events.AliasEvent):
            return self._alias(event, path)
        if event.tag and not re.fullmatch(r"tag:yaml.org,2002:(str|int|float|bool|map|seq)", event.tag):
            raise _stop(event, f"the YAML tag {quoted(event.tag)} is not supported; quote the value")
        values, characters = self.values, self.characters
        self._count(event, 1, len(getattr(event, "value", "")))
        value: Any
        if isinstance(event, events.MappingStartEvent):
            value = self._mapping(path)
        elif isinstance(event, events.SequenceStartEvent):
            value = [self._value(item, (*path, index)) for index, item in self._entries(path)]
        else:
            value = _scalar(event)
        if event.anchor:
            self.anchors[event.anchor] = value, self.values - values, self.characters - characters
        return value

    def _alias(self, event: Any, path: Path) -> Any:
        if event.anchor not in self.anchors:
            raise _stop(event, f"the alias {quoted(event.anchor)} has no finished anchor before it")
        value, values, characters = self.anchors[event.anchor]
        self._count(event, values, characters)
        _check_depth(event, len(path) + _depth(value))
        return value

    def _mapping(self, path: Path) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for _, event in self._entries(path):
            if not isinstance(event, events.ScalarEvent):
                raise _stop(event, "a key must be plain text")
            key, line = _text(event), event.start_mark.line + 1
            self._count(event, 1, len(key))
            first_line = self.document.lines.setdefault((*path, key), line)
            value = self._value(next(self.stream), (*path, key))
            if key == "<<" and not event.style:
                for mapping in value if isinstance(value, list) else [value]:
                    if not isinstance(mapping, dict):
                        raise _stop(event, "'<<' merges mappings only")
                    merged = mapping | merged
            elif key in own:
                message = f"duplicate key, first given on line {first_line}"
                self.document.problems.append(Problem(message, (*path, key), line))
            else:
                own[key] = value
        return merged | own

    def _entries(self, path: Path) -> Iterator[tuple[int, Any]]:
        for index, event in enumerate(self.stream):
            if isinstance(event, events.CollectionEndEvent):
                return
            if index == MAX_ENTRIES:
                raise _stop(event, f"more than the limit of {MAX_ENTRIES} entries", path)
            yield index, event

    def _count(self, event: Any, values: int, characters: int) -> None:
        self.values += values
        self.characters += characters
        if self.values > MAX_VALUES:
            raise _stop(event, f"more than the limit of {MAX_VALUES:,} keys and values, aliases expanded")
        if self.characters > MAX_BYTES:
            raise _stop(event, f"larger than the limit of {MAX_BYTES // 1024} KiB, aliases expanded")


def _text(event: Any) -> str:
    # JSON writes a character beyond U+FFFF as two escapes, which the parser leaves apart.
    try:
        return str(event.value.encode("utf-16", "surrogatepass").decode("utf-16"))
    except UnicodeDecodeError:
        raise _stop(event, "a \\u escape here is half of a surrogate pair, and so no character") from None


def _scalar(event: Any) -> str | None:
    text = _text(event)
    if event.style or event.tag == "tag:yaml.org,2002:str":
        return text
    return None if text in _NULLS else Bare(text)


def _depth(value: Any) -> int:
    if isinstance(value, dict | list):
        return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
    return 0


def _check_depth(event: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _stop(event, f"nested deeper than the limit of {MAX_DEPTH} levels")


def _stop(event: Any, message: str, path: Path = ()) -> BadInput:
    return BadInput(Problem(message, path, event.start_mark.line + 1))
