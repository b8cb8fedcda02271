"""A Delta Lake table gives the rows of one version, as the deltalake package itself reads them."""

import json
import struct
import sys
import uuid
import zlib
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
from deltalake import DeltaTable, write_deltalake

from pipeline import InputError, Reading, run
from pipeline.data.parsing import formats
from pipeline.data.sources import locate

ROWS = pa.table(
    {
        "shop name": ["x y", "50%/é", None, "01"] * 10,
        "day": [date(2026, 1, 1 + n % 2) for n in range(40)],
        "at": [datetime(2026, 1, 1, n % 24, tzinfo=UTC) for n in range(40)],
        "tags": [[n] for n in range(40)],
        "y": [n + 0.5 for n in range(40)],
    }
)


def read(path):
    rows = []
    for file in locate.files(str(path)):
        reader = formats.opened(file, Reading())
        wanted = dict.fromkeys(range(len(names := reader.header.names)))
        for batch in (b for piece in reader.pieces() for b in reader.batches(piece, wanted)):
            rows += pa.table([*batch.columns.values()], names).to_pylist()
    return sorted(rows, key=lambda row: row["y"])


def actions(path, version):
    lines = (path / f"_delta_log/{version:020}.json").read_text("utf-8").splitlines()
    return {kind: action for line in lines for kind, action in json.loads(line).items()}


def commit(path, version, **listed):
    lines = (json.dumps({kind: action}) for kind, action in listed.items())
    (path / f"_delta_log/{version:020}.json").write_text("\n".join(lines), "utf-8")


def deletion_vector(path, rows):
    """Write a 64-bit Roaring bitmap with one container, as the Delta protocol lays it out."""
    head = struct.pack("<iQIIIHHI", 1681511377, 1, 0, 12346, 1, 0, len(rows) - 1, 16)
    bitmap = head + struct.pack(f"<{len(rows)}H", *rows)
    framed = struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (path / f"deletion_vector_{uuid.UUID(int=0)}.bin").write_bytes(framed)
    told = {"offset": 1, "sizeInBytes": len(bitmap), "cardinality": len(rows)}
    return {"storageType": "u", "pathOrInlineDv": "0" * 20, **told}


@pytest.mark.parametrize("mapping", ["none", "name"])
@pytest.mark.parametrize("partitions", [None, ["shop name", "day"]])
def test_the_live_rows_of_each_version(tmp_path, mapping, partitions):
    path, settings = tmp_path / "a table", {"delta.columnMapping.mode": mapping}
    write_deltalake(path, ROWS[:30], partition_by=partitions, configuration=settings)
    write_deltalake(path, ROWS[30:], mode="append")
    DeltaTable(path).delete("y < 5")
    DeltaTable(path).create_checkpoint()
    pq.write_table(ROWS, path / "never-committed.parquet")
    assert read(path) == ROWS[5:].to_pylist()
    assert read(f"{path}@v0") == ROWS[:30].to_pylist()
    with pytest.raises(InputError, match="log cannot be read"):
        read(f"{path}@v9")


def test_a_column_that_was_added_is_a_gap_in_older_files(tmp_path):
    write_deltalake(tmp_path, ROWS[:30].drop_columns("shop name"))
    write_deltalake(tmp_path, ROWS[30:], mode="append", schema_mode="merge")
    assert [row["shop name"] for row in read(tmp_path)] == [None] * 30 + ROWS[0][30:].to_pylist()


def test_a_renamed_column_keeps_its_values(tmp_path):
    write_deltalake(tmp_path, ROWS, configuration={"delta.columnMapping.mode": "name"})
    table = actions(tmp_path, 0)["metaData"]
    schema = table["schemaString"].replace('"name":"day"', '"name":"when"')
    commit(tmp_path, 1, metaData=table | {"schemaString": schema})
    assert read(tmp_path) == ROWS.rename_columns({"day": "when"}).to_pylist()


def test_a_deletion_vector_removes_its_rows_from_every_piece(tmp_path, monkeypatch):
    monkeypatch.setattr(formats.reader, "PIECE_BYTES", 1)
    table = ROWS.set_column(0, "shop name", [["a b%"] * 40])
    settings = {"delta.enableDeletionVectors": "true"}
    write_deltalake(tmp_path, table, partition_by=["shop name"], configuration=settings)
    [file], added = tmp_path.glob("*/*.parquet"), actions(tmp_path, 0)["add"]
    pq.write_table(table.drop_columns("shop name"), file, row_group_size=8)
    gone = [0, 7, *range(8, 16), 21]
    vector = {"deletionVector": deletion_vector(tmp_path, gone), "size": file.stat().st_size}
    commit(tmp_path, 1, remove={"path": added["path"], "dataChange": True}, add=added | vector)
    assert read(tmp_path) == [row for n, row in enumerate(table.to_pylist()) if n not in gone]
    before, after = (locate.files(f"{tmp_path}@v{n}")[0].logged for n in (0, 1))
    assert before.digest != after.digest


def test_what_cannot_be_read_is_refused(tmp_path, monkeypatch):
    write_deltalake(tmp_path, ROWS, configuration={"delta.columnMapping.mode": "name"})
    first = actions(tmp_path, 0)
    table, added = first["metaData"], first["add"]
    by_id = table["configuration"] | {"delta.columnMapping.mode": "id"}
    future = {"readerFeatures": ["future"], "writerFeatures": ["future"]}
    for change, cause in (
        ({"metaData": table | {"configuration": by_id}}, "maps its columns by id"),
        ({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **future}}, "future"),
        ({"add": added | {"path": (tmp_path / "other.parquet").as_uri()}}, "outside its folder"),
        ({"add": added | {"path": "vacuumed.parquet"}}, "vacuumed.parquet"),
        ({"remove": {"path": added["path"], "dataChange": True}}, "has no rows"),
    ):
        commit(tmp_path, 1, **change)
        with pytest.raises(InputError, match=cause):
            read(tmp_path)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"Install random-feature-pipeline\[delta\]"):
        read(tmp_path)


def test_a_new_version_is_another_run_and_the_store_records_it(tmp_path, capsys):
    path, out = tmp_path / "t", tmp_path / "m.zarr"

    def fitted(*flags):
        places = ["--data", path, "--out", out, "--cache-dir", tmp_path / "cache", "--offline"]
        status = run.main([*map(str, ["fit", *places, *flags]), "--set", "neurons=0"])
        return status, capsys.readouterr().err, xr.open_datatree(out, engine="zarr").attrs["data"]

    write_deltalake(path, ROWS, configuration={"delta.enableDeletionVectors": "true"})
    assert fitted()[2].items() >= {"version": 0, "rows": 40}.items()
    assert "holds this run, finished" in fitted()[1]
    added = actions(path, 0)["add"]
    vector = {"deletionVector": deletion_vector(path, [3, 4])}
    commit(path, 1, remove={"path": added["path"], "dataChange": True}, add=added | vector)
    status, said, _ = fitted()
    assert (status, "the data has changed" in said) == (2, True)
    assert fitted("--overwrite")[2].items() >= {"version": 1, "rows": 38}.items()
    DeltaTable(path).alter.set_table_description("the same rows")
    assert "the version of the data was 1, and is 2" in fitted()[1]
