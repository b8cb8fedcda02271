"""Ask a Delta Lake table's log which files are live, and what it says of their rows."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from fsspec import AbstractFileSystem

from pipeline.errors import InputError
from pipeline.system import storage
from pipeline.system.redaction import shown

FOLDER = "_delta_log"
_VERSION = re.compile(r"@v(\d+)$")
# Any other of the protocol's features for readers could change what a file's rows mean.
_UNDERSTOOD = re.compile(
    "columnMapping|deletionVectors|timestampNtz|v2Checkpoint|vacuumProtocolCheck"
    "|(typeWidening|variantType|variantShredding)(-preview)?"
)
EXPORT = "Export its current rows as plain Parquet, and give --data that."


@dataclass(frozen=True)
class LoggedRows:
    """This is what the log says of one Parquet file, without which its rows would be misread."""

    version: int  # of the table
    schema: pa.Schema  # of the table, which may have gained or widened columns since
    stored_names: tuple[str, ...]  # each column's name in the file
    partition: Mapping[str, Any]  # the columns that have one value, which the file lacks
    deleted: bytes  # the numbers of those rows, as int64

    @property
    def digest(self) -> str:
        """Hash all but the version, so that a later one need not read the same file again."""
        told = self.schema.names, list(map(str, self.schema.types)), self.stored_names
        return hashlib.sha256(repr((told, self.partition)).encode() + self.deleted).hexdigest()


def live_files(fs: AbstractFileSystem, path: str, source: str) -> dict[str, LoggedRows] | None:
    """List a table's files in order, by their paths. Give None if the source is no such table.

    A source that ends in @v3 stands for that version, and any other for the latest.
    """
    version, address = None, source
    if (named := _VERSION.search(path)) and not fs.exists(path):
        path, address, version = path[: named.start()], source.rpartition("@")[0], int(named[1])
    if not fs.isdir(f"{(path := path.rstrip('/'))}/{FOLDER}"):
        return None
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise InputError(
            f"{shown(source)} is a Delta Lake table, which needs the deltalake package. "
            "Install random-feature-pipeline[delta]."
        ) from None
    url, options = storage.address(address) if "://" in address else (path, {})
    keys = {"key": "aws_access_key_id", "secret": "aws_secret_access_key"}
    credentials = {name: options[key] for key, name in keys.items() if key in options}
    try:
        found = {f"{path}/{n}": rows for n, rows in _logged(DeltaTable(url, version, credentials))}
    except InputError as error:
        raise InputError(f"{shown(source)} is a Delta Lake table {error}. {EXPORT}") from None
    except Exception as error:  # its classes depend on the storage
        raise InputError(
            f"{shown(source)} is a Delta Lake table whose log cannot be read: "
            f"{shown(' '.join(str(error).split())).rstrip('.')}. Check the log, and any version."
        ) from None
    if not found:
        raise InputError(f"The Delta Lake table {shown(source)} has no rows. Give --data another.")
    return found


def _logged(table: Any) -> Iterator[tuple[str, LoggedRows]]:
    """Yield each file's path in the table, by partition and then from the oldest."""
    features = table.protocol().reader_features or ()
    if unknown := [name for name in features if not _UNDERSTOOD.fullmatch(name)]:
        raise InputError(f"with the feature {unknown[0]}, which is not read")
    mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
    if mapping not in ("none", "name"):
        raise InputError(f"that maps its columns by {mapping}, which is not read")
    schema, names = pa.schema(table.schema().to_arrow()), "delta.columnMapping.physicalName"
    stored = (f.name if mapping == "none" else f.metadata[names] for f in table.schema().fields)
    shared, deleted = (table.version(), schema, tuple(stored)), dict(_deleted(table))
    actions = pa.table(table.get_add_actions())
    wanted = {"path", "modification_time", "partition", "deletion_vector"}
    for action in sorted(
        actions.select([*wanted & {*actions.column_names}]).to_pylist(), key=_turn
    ):
        name = unquote(action["path"])
        if "://" in name or name.startswith(("/", "file:")):
            raise InputError("with files outside its folder, as a shallow clone has")
        if action.get("deletion_vector") and name not in deleted:
            raise InputError(f"whose deletion vector for {name} cannot be found")
        yield name, LoggedRows(*shared, action.get("partition") or {}, deleted.get(name, b""))


def _deleted(table: Any) -> Iterator[tuple[str, bytes]]:
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for uri, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            rows = np.flatnonzero(~kept.values.to_numpy(zero_copy_only=False)).astype(np.int64)
            yield unquote(uri).removeprefix(unquote(table.table_uri)).lstrip("/"), rows.tobytes()


def _turn(action: Mapping[str, Any]) -> tuple[Any, ...]:
    values = (action.get("partition") or {}).values()
    return [(value is None, value) for value in values], action["modification_time"], action["path"]
