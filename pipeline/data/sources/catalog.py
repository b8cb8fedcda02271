"""List the named data sets: those of data_catalog.yaml, and those of a user's own catalog."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from pipeline.errors import InputError
from pipeline.settings import Data, Reading
from pipeline.system.files import bundled

_OWN_KEYS = ("path", "target", "task", "split", "credit", "reading")
_QUICKEST_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


@dataclass(frozen=True, kw_only=True)
class Entry:
    """An entry of the catalog says where a named data set is, and how it is learned and split."""

    name: str
    credit: str | None = None
    layout: str = ""  # csv (with no header), arff or generated
    rows: int = 0
    inputs: int = 0
    target: Any = None
    task: str = "auto"
    # The number of test rows, under "last" or "random".
    split: Mapping[str, int] = field(default_factory=dict)
    file: str = ""
    url: str | None = None
    sha256: str | None = None
    columns: Sequence[str] | None = None
    range: Sequence[float] | None = None  # that the publisher states for every input
    # A user's entry has these in place of a file of a known shape.
    path: str = ""
    reading: Reading = field(default_factory=Reading)


def entries(own: Path | None = None) -> dict[str, Entry]:
    listed = yaml.load(bundled("data_catalog.yaml").read_bytes(), _QUICKEST_LOADER)
    ours = {name: Entry(name=name, **fields) for name, fields in listed.items()}
    return ours | (_users(own) if own else {})


def _users(catalog: Path) -> dict[str, Entry]:
    try:
        listed = yaml.safe_load(catalog.read_bytes())
        if not isinstance(listed, dict):
            raise InputError("it does not list data sets by name")
        return {str(name): _entry(str(name), keys, catalog.parent) for name, keys in listed.items()}
    except (OSError, yaml.YAMLError, InputError, TypeError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(
            f"Cannot read the catalog {catalog}: {cause}. See docs/reference/data.md."
        ) from None


def _entry(name: str, keys: Any, folder: Path) -> Entry:
    if not (isinstance(keys, dict) and isinstance(keys.get("path"), str)):
        raise InputError(f"{name} has no path")
    if unknown := [key for key in keys if key not in _OWN_KEYS]:
        raise InputError(f"{name} has {unknown[0]!r}. Use the keys {', '.join(_OWN_KEYS)}")
    entry = replace(Entry(name=name, **keys), reading=Reading(**keys.get("reading", {})))
    Data(target=entry.target, task=entry.task)  # it checks them
    split = list(entry.split.items()) if isinstance(entry.split, dict) else [("", 0)]
    if split[1:] or any(
        k not in ("last", "random") or type(n) is not int or n < 1 for k, n in split
    ):
        raise InputError(f"the split of {name} is not like {{last: 1000}} or {{random: 1000}}")
    path = entry.path if "://" in entry.path else str(folder / Path(entry.path).expanduser())
    return replace(entry, path=path, credit=entry.credit and str(entry.credit))
