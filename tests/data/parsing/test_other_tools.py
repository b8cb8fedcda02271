"""Folders and files as other tools write them give the values that were written."""

import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import uproot

from pipeline import Data, InputError, Reading
from pipeline.data.parsing import dates, formats
from pipeline.data.parsing.formats import arff, lines, reader
from pipeline.data.sources import locate, source
from tests import loading

FRAME = pd.DataFrame({"x": [0.5, 1.5, 2.5], "y": [1, 4, 9]})
ROWS = FRAME.to_dict("list")


def read(path, expected=(), **reading):
    found = {}
    for file in locate.files(str(path)):
        opened = formats.opened(file, Reading(**reading), expected)
        names = opened.header.names
        for piece in opened.pieces():
            for batch in opened.batches(piece, dict.fromkeys(range(len(names)))):
                for position, name in enumerate(names):
                    found.setdefault(name, []).extend(batch.columns[position].to_pylist())
    return found


def written(path, text="x,y\n1,2\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
@pytest.mark.parametrize("index", [None, "__null_dask_index__"])
def test_an_unnamed_index_has_no_name(tmp_path, write, index):
    path = tmp_path / f"t.{write.__name__[3:]}"
    write(FRAME.set_axis(pd.Index([7, 3, 5], name=index)), path)
    assert [*read(path).items()] == [("", [7, 3, 5]), *ROWS.items()]
    if index:  # a model that took it for an input still finds it
        assert read(path, [index])[index] == [7, 3, 5]


def test_int96_dates_do_not_wrap_around(tmp_path):
    days = {"to": [datetime(9999, 12, 31), datetime(1500, 1, 1)]}
    pq.write_table(pa.table(days), tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert read(tmp_path / "t.parquet") == days


def test_folder_names_become_columns(tmp_path):
    for folder in "n=2/c=a%2Fb/x=9", "n=10/c=NA/x=9", "n=11/c=__HIVE_DEFAULT_PARTITION__/x=9":
        written(tmp_path / "t" / folder / "part.csv")
    columns = {"x": ["1"] * 3, "y": ["2"] * 3, "n": [2, 10, 11], "c": ["a/b", "NA", None]}
    for path in "t", "t/*/*/*/*.csv", "t/**":
        assert [*read(tmp_path / path).items()] == [*columns.items()]
    assert formats.opened(locate.files(str(tmp_path / "t"))[0], Reading()).header.added == 2
    assert "n" not in read(tmp_path / "t/n=2")
    assert read(tmp_path / "t/n=2", ["n"])["n"] == [2]


def test_equal_files_in_different_folders_are_told_apart(tmp_path):
    places, prints = source.Places(tmp_path / "cache"), set()
    written(tmp_path / "t/n=1/part.csv")
    folder = written(tmp_path / "t/n=2/part.csv").parent
    for n in 2, 3:
        folder, data = folder.rename(tmp_path / f"t/n={n}"), Data(tmp_path / "t")
        assert loading.loaded(data, places).table.read(range(2)).tolist() == [[1, 2, 1], [1, 2, n]]
        prints.add(source.Source.of(data, places).fingerprint)
    assert len(prints) == 2
    assert (
        source.Source.of(Data((tmp_path / "t").rename(tmp_path / "u")), places).fingerprint
        in prints
    )


@pytest.mark.parametrize("pattern", ["", "*", "**", "**/*.*"])
def test_only_the_files_of_the_table_are_read(tmp_path, pattern):
    for name in (
        *("part-1.csv", "part-2.json", "part-1.json", "part-1.csv.crc", "_SUCCESS", "~$part-1.csv"),
        *("_temporary/0/part-3.csv", ".ipynb_checkpoints/a.csv", "metadata.json", "notes.xlsx"),
    ):
        written(tmp_path / name)
    found = [file.path for file in locate.files(str(tmp_path / pattern))]
    assert found == [str(tmp_path / "part-1.csv"), str(tmp_path / "part-2.json")]
    assert len(locate.files(str(tmp_path / "_temp*/*/*.csv"))) == 1


@pytest.mark.parametrize("path", ["", "data/n=1", "*/*/*.csv"])
@pytest.mark.parametrize(
    ("log", "layout"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/a", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_a_table_with_a_log_is_refused(tmp_path, log, layout, path):
    written(tmp_path / log)
    written(tmp_path / "data/n=1/part.csv")
    with pytest.raises(InputError, match=f"is an? {layout}"):
        locate.files(str(tmp_path / path))


def test_xarray_coordinates_come_last_and_are_marked(tmp_path):
    FRAME.rename_axis("row").to_xarray().to_zarr(tmp_path / "t.zarr", consolidated=False)
    header = formats.opened(locate.files(str(tmp_path / "t.zarr"))[0], Reading()).header
    assert (header.added, header.coordinates) == (1, {2})
    assert read(tmp_path / "t.zarr") == ROWS | {"row": [0, 1, 2]}


ARFF = r"""@relation r
@attribute 'it\'s' string
@attribute c {b, 'a, "b"', '?', B} % a comment
@attribute d date "dd/MM/yyyy 'at' h:mm a"
@attribute y numeric
@data
"""


def test_arff_follows_weka(tmp_path):
    rows = r"""
"The 'Old' barn", 'a, "b"', '01/02/2020 at 1:30 PM', 1 % isn't "it
'a\tb % c' '?' ? 2, {1}
{0 x, 3 5}
{1 B}
?,?,?,?
"""
    assert read(written(tmp_path / "t.arff", ARFF + rows)) == {
        "it's": ["The 'Old' barn", "a\tb % c", "x", None, None],
        "c": ['a, "b"', "?", "b", "B", None],
        "d": [datetime(2020, 2, 1, 13, 30), None, *[datetime(1970, 1, 1)] * 2, None],
        "y": ["1", "2", "5", "0", None],
    }


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,b,?,1,{3}", "weight 3"),
        ("{4 1}", "not a sparse row"),
        ("'a,b,?,1", "opens a quotation mark"),
        ("a,b,?", "3 values where 4"),
        ("a,b,2020-01-01,1", "declares dates"),
    ],
)
def test_a_bad_arff_row_is_named(tmp_path, row, message):
    with pytest.raises(InputError, match=f"line 8 .*{message}"):
        read(written(tmp_path / "t.arff", f"{ARFF}a,b,?,1\n{row}\n"))


def test_plain_arff_rows_are_read_as_the_grammar_reads_them(tmp_path, monkeypatch):
    path = written(tmp_path / "t.arff", ARFF + "a b, B ,?,1\n\n,b, ? , 2e3\n")
    quick = read(path)
    monkeypatch.setattr(arff.ArffReader, "_quickly", lambda *_: None)
    assert quick == read(path)
    assert quick["it's"] == ["a b", None]


@pytest.mark.parametrize(
    "stamp",
    [
        *(
            "2026-03-20 01:00 PM",
            "2026/03/20 1:00:00pm",
            "3/20/2026, 1:00:00 PM",
            "20.03.2026 13:00Z",
        ),
        *("2026-03-20 14:00:00 CET", "2026-03-20 18:30 GMT+5:30", "March 20, 2026 at 1 p.m."),
        *("Fri, 20 Mar 2026 14:00:00 +0100", "Fri, 20 Mar 2026 13:00:00 GMT"),
        *("Fri Mar 20 09:00:00 EDT 2026", "Fri Mar 20 2026 12:00:00 GMT-0100 (Azores Time)"),
        *("2026-03-21 12:00 AM +11:00", "2026-03-20T14:00:00+01:00[Europe/Paris]"),
    ],
)
def test_a_timestamp_is_a_date(stamp):
    (pattern,) = dates.patterns([stamp])
    assert dates.parse([stamp], pattern) == datetime(2026, 3, 20, 13, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(("zone", "hours"), [("IST", 5.5), ("Asia/Tokyo", 9)])
def test_a_doubtful_zone_names_the_format_that_settles_it(zone, hours):
    stamp, form = f"1970-01-01 00:00:00 {zone}", "%Y-%m-%d %H:%M:%S %Z"
    with pytest.raises(InputError, match=f"date_format={form}"):
        dates.patterns([stamp])
    assert dates.parse([stamp], form) == -3600 * hours


def test_feather_in_pieces_and_as_a_stream(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "PIECE_BYTES", 8)
    table = pa.table(ROWS)
    pyarrow.feather.write_feather(table, tmp_path / "t.feather", chunksize=1)
    with pa.ipc.new_stream(str(tmp_path / "t.arrow"), table.schema) as stream:
        stream.write_table(table, 2)
    assert read(tmp_path / "t.feather") == read(tmp_path / "t.arrow") == ROWS


@pytest.mark.parametrize("chunk", [8, 1000])
def test_json_lines_may_differ_in_keys_and_types(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(lines, "CHUNK_CHARACTERS", chunk)
    text = (
        '{"y": 1}\n\n{"a": 18446744073709551615, "d": "2026-01-02", "y": 2.5}\n{"a": "x", "b": [1]}'
    )
    found = read(written(tmp_path / "t.jsonl", text))
    assert list(found) == ["a", "d", "b", "y"]
    assert found["a"] == [None, "18446744073709551615", "x"]
    assert found["d"] == [None, "2026-01-02", None]
    assert np.array(found["y"][:2], float).tolist() == [1, 2.5]


@pytest.mark.parametrize("chunk", [7, 1000])
@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_of_json_objects_is_read_unless_cut_short(tmp_path, monkeypatch, chunk, indent):
    monkeypatch.setattr(lines, "CHUNK_CHARACTERS", chunk)
    frame = FRAME.assign(text=["}, {", "]", None], yes=True)
    text = frame.to_json(orient="records", indent=indent)
    assert read(written(tmp_path / "t.json", text)) == ROWS | {
        "text": ["}, {", "]", None],
        "yes": [True] * 3,
    }
    with pytest.raises(InputError, match="record 4 is cut short"):
        read(written(tmp_path / "t.json", text[:-1]))


@pytest.mark.parametrize("orient", ["values", "columns", "split"])
def test_other_json_is_refused(tmp_path, orient):
    with pytest.raises(InputError, match="one object a line"):
        read(written(tmp_path / "t.json", FRAME.to_json(orient=orient)))


def test_a_json_key_in_two_spellings_is_refused_unless_an_object_has_both(tmp_path):
    text = '{"size": 1, "y": 2}\n{"Size": 3, "y": 4}\n'
    with pytest.raises(InputError, match="the key 'size', and others 'Size'"):
        read(written(tmp_path / "t.jsonl", text))
    both = read(written(tmp_path / "t.jsonl", text + '{"size": 5, "Size": 6, "y": 7}'))
    assert both["Size"] == [None, 3, 6]


def test_many_json_keys_are_counted_before_any_column_is_made(tmp_path):
    rows = [f'{{"n{i}": 1}}' for i in range(20_001)]
    with pytest.raises(InputError, match="at most 20,000"):
        read(written(tmp_path / "t.jsonl", "\n".join(rows)))
    nested = "".join(f'{{"tags": {row}, "y": 2}}\n' for row in rows)
    assert read(written(tmp_path / "t.jsonl", nested))["y"] == [2] * len(rows)


def test_excel(tmp_path, monkeypatch):
    book, path, day = openpyxl.Workbook(), tmp_path / "t.xlsx", datetime(2026, 1, 2)
    for row in ["Sales"], [], ["day", "x", "y"], [day, 0.5, 1], [], [day, None, 2], [day, 3, 4]:
        book.active.append([None, *row])
    book.create_sheet("blank")
    book.save(path)
    assert read(path) == {"day": [day] * 3, "x": [0.5, None, 3], "y": [1, 2, 4]}
    book.create_sheet("2025").append(["other", "table"])
    book.save(path)
    with pytest.raises(InputError, match=r"sheet=NAME.*Sheet, 2025"):
        read(path)
    assert read(path, sheet="Sheet")["y"] == [1, 2, 4]
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match="--extra excel"):
        read(path)


def test_root(tmp_path):
    with uproot.recreate(path := tmp_path / "t.root") as file:
        columns = {name: FRAME[name].to_numpy() for name in FRAME}
        file.mktree("run/events", {"hits": np.ones((3, 2))} | columns)
        file.mkrntuple("new", columns)
    with pytest.raises(InputError, match="2 trees"):
        read(path)
    assert read(path, tree="new") == ROWS
    data = Data(path, reading=Reading(tree="run/events"))
    table = loading.loaded(data, source.Places(tmp_path / "cache")).table
    assert [column.kind for column in table.columns] == ["ignored", "number", "number"]
    assert table.read(range(3))[:, 1:].tolist() == FRAME.to_numpy().tolist()


def test_split_branches_and_leaf_lists_are_columns_and_old_roots_count_in_floats(monkeypatch):
    monkeypatch.setattr(uproot.TTree, "num_entries", 3.0)
    assert read(Path(__file__).with_name("split.root")) == {
        "event.vertex.x": [0, 0.5, 1],
        "event.vertex.y": [0, 2, 4],
        "event.energy": [10, 11, 12],
        "track.mass": [0, 0.25, 0.5],
        "track.charge": [0, -1, -2],
    }


@pytest.mark.parametrize(
    ("first", "rows"),
    [('{"meta": {"rows": 9}}', 9), ('{"made": "today", "version": 2}', 9), ('{"depth": 1}', 10)],
)
def test_json_lines_may_start_with_an_object_that_describes_them(load, first, rows):
    lines = [first, *(f'{{"depth": {i}, "flow": {i / 4}}}' for i in range(9))]
    table = load("\n".join(lines), "t.jsonl").table
    assert (table.names, table.rows) == (["depth", "flow"], rows)
