"""One table, saved in every format and form, gives the same metrics."""

import csv
import gzip
import zipfile

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import zarr
from sklearn.datasets import dump_svmlight_file

from pipeline import Data, InputError, Reading
from pipeline.cluster.workers import Workers
from pipeline.data.blocks import Blocks
from pipeline.data.cache.ingest import here
from pipeline.data.parsing.formats import lines, reader
from pipeline.data.problem import Problem
from pipeline.data.sources import source
from pipeline.fitting.fit import fits
from pipeline.system.in_process import InProcess
from tests import loading, shop
from tests.steps import plain_fit

TABLE = shop.orders()
TEXT = TABLE.to_csv(index=False, lineterminator="\n")
NUMBERS = TABLE[["size", "member", "units", "price"]].dropna().astype(float)


def metrics(path, cache, spread=here, **data):
    data, step = Data(path, **data), plain_fit(neurons=20)
    loaded = loading.loaded(data, source.Places(cache / "cache", offline=True), spread)
    problem = Problem.posed(loaded.table, data)
    figures = next(fits(InProcess(), [step], Blocks.of(step, problem, None))).figures()
    return problem.rows, len(problem.inputs()), figures["rmse"], figures["r2"]


def text(content):
    return lambda path: path.write_bytes(content.encode() if isinstance(content, str) else content)


def saved(table=TABLE, **options):
    return lambda path: table.to_csv(path, index=False, **options)


def parts(path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    (path / "README.md").write_text("Orders, by month")
    TABLE[:50].to_csv(path / "part-1.csv", index=False)
    TABLE[50:50].to_csv(path / "part-2.csv", index=False)
    TABLE[50:90].iloc[:, ::-1].to_csv(path / "part-9.csv.gz", index=False, sep=";", decimal=",")
    TABLE[90:].to_parquet(path / "part-10.parquet")


def arff(path):
    kinds = ["string", "date", "{blue,green,red}", "real", "{False,True}", *["numeric"] * 3]
    header = "".join(f"@attribute {n} {kind}\n" for n, kind in zip(TABLE, kinds, strict=True))
    rows = TABLE.to_csv(index=False, header=False, na_rep="?", date_format="'%Y-%m-%d %H:%M'")
    path.write_text(f"@relation orders\n{header}@data\n{rows}")


def zarr_group(path):
    dataset = TABLE.fillna({"colour": ""}).astype({"order": object, "colour": object}).to_xarray()
    dataset.assign_attrs(columns=list(TABLE)).to_zarr(path, consolidated=False)


def records(path):
    kinds = {"order": "U10", "colour": "U10"}
    np.save(path, TABLE.fillna({"colour": ""}).to_records(index=False, column_dtypes=kinds))


FORMS = {
    "no-header.csv": saved(header=False),
    "bom-crlf.csv": saved(encoding="utf-8-sig", lineterminator="\r\n"),
    "semicolons.csv": saved(sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
    "american.csv": saved(
        TABLE.assign(units=TABLE["units"].map("{:,}".format)), date_format="%m/%d/%Y %I:%M %p"
    ),
    "quotes.csv": saved(quoting=csv.QUOTE_ALL),
    "r.csv": lambda path: TABLE.to_csv(path, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC),
    "spaces.csv": text(TEXT.replace(",", " , ")),
    "upper.csv": text(TEXT.upper()),
    "partly-upper.csv": text(TEXT[:5000].upper() + TEXT[5000:]),
    "empty-rows.csv": text(TEXT.replace("\n", "\n\n,,,,,,,\n", 100)),
    "title.csv": text("Orders 2024,,,,,,,\n\n" + TEXT),
    "trailing.csv": text(TEXT.replace("\n", ",\n")),
    "tabs.tsv": saved(sep="\t"),
    **{f"packed.csv.{suffix}": saved() for suffix in ("gz", "bz2", "xz", "zip")},
    "packed.csv.zst": text(pa.compress(TEXT.encode(), "zstd", asbytes=True)),
    "t.parquet": lambda path: TABLE.to_parquet(path, row_group_size=64),
    "indexed.parquet": lambda path: (
        TABLE.astype({"colour": "category"})[::-1][::-1]
        .set_axis(np.arange(400) ** 2)
        .to_parquet(path)
    ),
    "named-index.parquet": lambda path: TABLE.set_index("order").to_parquet(path),
    "t.arff": arff,
    "t.zarr": zarr_group,
    "t.npy": records,
    "folder": parts,
}
X, Y = NUMBERS.to_numpy()[:, :-1], NUMBERS["price"].to_numpy()
MATRICES = {
    "t.npy": lambda path: np.save(path, np.ascontiguousarray(NUMBERS)),
    "by-column.npy": lambda path: np.save(path, np.asfortranarray(NUMBERS, ">f8")),
    "t.zarr": lambda path: zarr.create_array(path, data=NUMBERS.to_numpy(), chunks=(100, 2)),
    "group.zarr": lambda path: zarr.save_group(path, x1=X[:, 0], x2=X[:, 1], x10=X[:, 2], y=Y),
    "t.libsvm": lambda path: dump_svmlight_file(X, Y, str(path), zero_based=False),
    "zero-based": lambda path: dump_svmlight_file(X, Y, str(path), comment="orders"),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("clean"), {}
    for name, table in ("mixed", TABLE), ("numbers", NUMBERS):
        table.to_csv(folder / name, index=False)
        found[name] = metrics(folder / name, folder)
    assert found["mixed"][:2] == (400, 6)
    assert found["mixed"][-1] > 0.85  # which takes the weekday, the colour and the rest
    return found


@pytest.mark.parametrize("name", FORMS)
def test_a_mixed_table(name, clean, tmp_path):
    FORMS[name](tmp_path / name)
    assert metrics(tmp_path / name, tmp_path) == clean["mixed"]


@pytest.mark.parametrize("name", MATRICES)
def test_a_table_of_numbers(name, clean, tmp_path):
    MATRICES[name](tmp_path / name)
    assert metrics(tmp_path / name, tmp_path) == clean["numbers"]


def test_globs_and_urls(clean, tmp_path):
    parts(tmp_path / "in")
    fsspec.filesystem("memory").put(str(tmp_path / "in"), "/orders", recursive=True)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for file in tmp_path.glob("in/*"):
            archive.write(file, file.name)
    urls = "memory://orders", f"zip://part*::{tmp_path}/all.zip", (tmp_path / "in").as_uri()
    for url in (tmp_path / "in/part-*", *urls):
        assert metrics(url, tmp_path) == clean["mixed"]


@pytest.mark.parametrize("name", ["title.csv", "bom-crlf.csv", "t.parquet", "t.npy", "folder"])
def test_workers_read_pieces_side_by_side(name, clean, tmp_path, client, monkeypatch):
    monkeypatch.setattr(reader, "PIECE_BYTES", 20_000 if name == "folder" else 5000)
    FORMS[name](tmp_path / name)
    counts = []

    def spread(function, items, file):
        counts.append(len(items))
        return Workers(client, tmp_path).spread(function, items, file)

    assert metrics(tmp_path / name, tmp_path, spread) == clean["mixed"]
    assert max(counts) > 2


def test_pieces_give_true_line_numbers_and_survive_a_cut_inside_quotes(load, monkeypatch):
    monkeypatch.setattr(reader, "PIECE_BYTES", 1000)
    monkeypatch.setattr(lines, "_SAMPLE_CHARACTERS", 100)
    rows = "".join(f"{i},é,{i % 7}\r\n" for i in range(500))
    with pytest.raises(InputError, match="line 502 has 'x'"):
        load(f"a,b,c\n{rows}x,é,1\n")
    problem = load("a,b,c\n" + rows.replace("é", '"one\n2,3,4\n5\n6\n7\n8"'), target="c")
    assert problem.table.read(range(500))[:, 0].tolist() == list(range(500))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="size"), "b.csv: it lacks the column 'size'"),
        (lambda t: t.assign(more=1), "b.csv: it has the column 'more'"),
        (lambda t: t.assign(units="many"), "b.csv: line 2 has 'many' in column 'units'"),
    ],
)
def test_files_must_agree(tmp_path, change, message):
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    change(TABLE).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(InputError, match=message):
        metrics(tmp_path / "*.csv", tmp_path)


def test_libsvm_files_may_use_different_features(tmp_path):
    (tmp_path / "a.svm").write_text("1 1:2\n")
    (tmp_path / "b.svm.gz").write_bytes(gzip.compress(b"-1 3:4\n"))
    table = loading.loaded(Data(tmp_path / "*.svm*"), source.Places(tmp_path / "cache")).table
    assert table.read(range(2)).tolist() == [[2, 0, 0, 1], [0, 0, 4, -1]]


def test_a_catalog_of_ones_own(tmp_path):
    (tmp_path / "t.csv").write_text("y;a\n1,234;7\n5,678;8\n")
    (tmp_path / "mine.yaml").write_text("mine: {path: t.csv, target: y, reading: {decimal: ','}}")
    places = source.Places(tmp_path / "cache", catalog=tmp_path / "mine.yaml")
    found = source.Source.of(Data("mine", reading=Reading(categories="a")), places)
    loaded = found.loaded()
    problem = Problem.posed(loaded.table, found.with_defaults(Data("mine")))
    assert problem.labels(loaded.table.read(range(2))).tolist() == [1.234, 5.678]
    assert list(problem.features().names) == ["a=7", "a=8"]


def test_pickled_objects_are_never_loaded(tmp_path):
    np.save(tmp_path / "t.npy", pd.DataFrame({"a": ["x"], "b": [1]}).to_numpy())
    with pytest.raises(InputError, match="could run code"):
        metrics(tmp_path / "t.npy", tmp_path)
