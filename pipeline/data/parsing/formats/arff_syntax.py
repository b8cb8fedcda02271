"""Parse the grammar of Weka's ARFF: its attributes, its rows, and Java's patterns for dates."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.data import words
from pipeline.errors import InputError

_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
_IS_QUOTED = re.compile(_QUOTED)
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}}]|[^\s,{{}}%]+")
_FIELD = re.compile(rf"(?:^|,)\s*((?:{_QUOTED})(?=\s*(?:,|$))|[^,]*)")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_LEVELS = re.compile(rf"\{{((?:{_QUOTED}|[^}}])*+)\}}")
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|u[0-9a-fA-F]{4}|.)")
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_MARKS = re.compile(r"""['"%{]""")
_KINDS = {"numeric": "number", "real": "number", "integer": "number", "string": "text"}
_EPOCH = "1970-01-01T00:00:00"
_JAVA_PART = re.compile(r"'(?:''|[^'])*'|([a-zA-Z])\1*|.")
# A run of letters is looked up whole, and then by its letter.
_JAVA = {
    **{"yy": "%y", "y": "%Y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j"},
    **{"E": "%a", "EEEE": "%A", "H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S", "S": "%f"},
    **{"z": "%Z", "Z": "%z", "X": "%z"},
}


@dataclass(frozen=True)
class Attribute:
    """An attribute is a column as an ARFF file declares it."""

    name: str
    kind: str  # number, text, date, boolean or category
    levels: tuple[str, ...] = ()
    pattern: str = ""  # a date's, in Java's letters

    @property
    def omitted(self) -> str | None:
        """Give what a sparse row means by leaving this out: the value that Weka holds as 0."""
        return next(iter(self.levels), {"number": "0", "date": _EPOCH}.get(self.kind))


def attribute(line: str) -> Attribute | None:
    """Parse a line of the header. An error's message goes on from the line's number."""
    if not line.lower().startswith("@attribute"):
        return None
    if not (found := _ATTRIBUTE.fullmatch(line)):
        raise InputError("declares no name. Correct or remove that line.")
    name, kind = words.tidy(unquoted(found[1])), found[2]
    if listed := _LEVELS.match(kind):
        tokens = fields if (fields := _fields(listed[1]))[1:] else _tokens(listed[1])
        levels = tuple(dict.fromkeys(unquoted(token) for token in tokens if token))
        boolean = sorted(map(str.casefold, levels)) == ["false", "true"]
        return Attribute(name, "boolean" if boolean else "category", levels)
    if kind.lower().startswith("date"):
        rest = kind[len("date") :].strip()
        quoted = _IS_QUOTED.match(rest)
        pattern = quoted[0] if quoted else rest.partition("%")[0].strip()
        return Attribute(name, "date", pattern=unquoted(pattern))
    if known := next((k for word, k in _KINDS.items() if kind.lower().startswith(word)), None):
        return Attribute(name, known)
    raise InputError(
        f"declares {name!r} as {kind!r}, which cannot be read. "
        "Make it numeric or nominal, or remove it."
    )


def is_row(line: str) -> bool:
    return line.lstrip(" \t,\x1a\xa0\f\v")[:1] not in ("", "%")


def row(line: str, omitted: Sequence[str | None]) -> Sequence[str | None]:
    """Parse a dense or sparse row, with None for a gap. An error goes on from the line's number.

    Weka takes any run of commas and spaces for one separator. Other writers leave spaces in a value
    unquoted, or a gap empty, so commas alone also serve where they give the right count.
    """
    width = len(omitted)
    if not _MARKS.search(line) and len(plain := line.split(",")) == width:
        return [_value(field.strip()) for field in plain]
    tokens = _tokens(line)
    if tokens[-3::2] == ["{", "}"] and tokens[3:]:
        if not re.fullmatch(r"1(\.0*)?", tokens[-2]):
            raise InputError(
                f"gives its row the weight {tokens[-2]}. Make the weights an attribute, "
                "and name it with --set weight=NAME."
            )
        tokens = tokens[:-3]
    if tokens[:1] == ["{"]:
        return _sparse(tokens, omitted)
    if len(tokens) != width and len(fields := _fields(line)) == width:
        tokens = fields
    if len(tokens) != width:
        raise InputError(
            f"has {len(tokens)} values where {width} are expected. Correct or remove that line."
        )
    return list(map(_value, tokens))


def strptime(java: str) -> str | None:
    """Translate a pattern of Java's SimpleDateFormat, or return None if a letter has no match."""
    parts = []
    for part in _JAVA_PART.finditer(java):
        if not (letter := part[1]):
            text = part[0][1:-1] or "'" if part[0][1:] else part[0]
            parts.append(text.replace("''", "'").replace("%", "%%"))
        elif (known := _JAVA.get(part[0], _JAVA.get(letter))) and known not in parts:
            parts.append(known)
        else:
            return None
    return "".join(parts) or None


def unquoted(token: str) -> str:
    return _ESCAPE.sub(_escaped, token[1:-1]) if _IS_QUOTED.fullmatch(token) else token


def _escaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if code[0] in "01234567":
        return chr(int(code, 8))
    return chr(int(code[1:], 16)) if code[1:] else _CONTROLS.get(code, code)


def _tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if token[0] != "%"]


def _fields(text: str) -> list[str]:
    return [field.strip() for field in _FIELD.findall(" " + text)]


def _value(token: str) -> str | None:
    if token in ("", "?"):
        return None
    if token[0] not in "'\"":
        return token
    if not _IS_QUOTED.fullmatch(token):
        raise InputError("opens a quotation mark and does not close it. Correct that line.")
    return unquoted(token)


def _sparse(tokens: Sequence[str], omitted: Sequence[str | None]) -> list[str | None]:
    values, indices = list(omitted), tokens[1:-1:2]
    sound = tokens[-1] == "}" and len(tokens) % 2 == 0 and all(map(str.isdecimal, indices))
    places = {int(index) for index in indices} if sound else set()
    if not sound or len(places) < len(indices) or max(places, default=0) >= len(values):
        raise InputError(
            f"is not a sparse row of distinct indices from 0 to {len(values) - 1}, each with its "
            "value. Correct or remove that line."
        )
    for index, token in zip(indices, tokens[2:-1:2], strict=True):
        values[int(index)] = _value(token)
    return values
