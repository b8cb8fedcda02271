"""What was written is read back, and damage gives a message."""

import csv
import io
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from pipeline import Data, InputError, Reading
from pipeline.data import words
from pipeline.data.parsing import dates, numerals
from pipeline.data.parsing.formats import lines
from pipeline.data.parsing.formats.dialect import Dialect
from pipeline.data.sources import locate, source
from tests import loading
from tests.data.parsing.test_forms import FORMS, MATRICES

in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
NUMBERS = st.floats(-1e100, 1e100)
WORDS = st.text("abÉ ,;\t\"'\n%\\{}", max_size=6).map(lambda text: f"w{text}w")
ROWS = st.lists(st.tuples(NUMBERS, WORDS), min_size=1, max_size=20)


def check(problem, rows, spelled=words.tidy):
    expected = [
        [number, words.code(spelled(word), cased=True), i]
        for i, (number, word) in enumerate(rows * 2)
    ]
    assert problem.table.read(range(problem.rows)).tolist() == expected


@settings(in_one_folder, max_examples=60)
@given(ROWS, st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]), st.booleans(), st.data())
def test_csv(load, monkeypatch, rows, delimiter, ending, all_quoted, data):
    monkeypatch.setattr(lines, "CHUNK_CHARACTERS", data.draw(st.integers(5, 500)))
    text, mark = io.StringIO(), "," if delimiter == ";" else "."
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending, quoting=int(all_quoted))
    written = [(repr(n).replace(".", mark), word, i) for i, (n, word) in enumerate(rows * 2)]
    writer.writerows([("a", "b", "y"), *written])
    check(load(text.getvalue(), reading=Reading(cased="b", decimal=mark, quote='"')), rows)


@in_one_folder
@given(ROWS)
@example([(0.0, "w\tw")])
def test_arff(load, rows):
    def quoted(word):
        return "'" + word.replace("\\", "\\\\").replace("'", "\\'").replace("\n", " ") + "'"

    levels = ",".join(quoted(word) for _, word in rows)
    header = (
        f"@relation r\n@attribute a real\n@attribute b {{{levels}}}\n@attribute y real\n@data\n"
    )
    body = "".join(f"{n!r},{quoted(word)},{i}\n" for i, (n, word) in enumerate(rows * 2))
    problem = load(header + body, "t.arff", reading=Reading(cased="b"))
    check(problem, rows, lambda word: word.replace("\n", " "))  # as declared, tabs and all


@settings(max_examples=300)
@given(st.text('a, "\n', max_size=20))
def test_a_chunk_ends_where_the_csv_module_ends_a_row(text):
    dialect = Dialect(",")
    cut = dialect.cut(text)
    head, rest, whole = (
        [row for _, row in dialect.rows(io.StringIO(part))]
        for part in (text[:cut], text[cut:], text)
    )
    assert head + rest == whole
    assert len(rest) <= 1


@settings(max_examples=200)
@given(
    st.integers(-(10**13), 10**13),
    st.sampled_from([",.", ".,", " ,", " .", "'."]),
    st.sampled_from(["{}", "${}", "{} €"]),
)
def test_numerals(cents, marks, shape):
    text = shape.format(f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks)))
    assert numerals.parse(text, marks[1], numerals.unit_of(text)) == cents / 100
    assert numerals.marks(text) == marks[1]


def test_a_plain_decimal_has_the_marks_that_can_read_it():
    for parts in product(["", "-"], ["", "0", "12", "1234"], range(6), ["", "e-3"]):
        sign, whole, places, exponent = parts
        text = f"{sign}{whole}.{'5' * places}{exponent}"
        readable = [mark for mark in ".," if numerals.parse(text, mark) is not None]
        assert numerals.marks(text) == "".join(readable), text


@given(
    st.lists(st.datetimes(datetime(1000, 1, 1), datetime(2999, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M:%S", "%B %d, %Y %I:%M:%S %p"]),
)
def test_dates(times, pattern):
    texts = [time.strftime(pattern) for time in times]
    seconds = [time.replace(microsecond=0, tzinfo=UTC).timestamp() for time in times]
    assert seconds in [dates.parse(texts, found).tolist() for found in dates.patterns(texts)]


@given(st.lists(st.integers(0, 10**6), unique=True))
def test_natural_order(numbers):
    names = [f"part-{number}.csv" for number in numbers]
    assert sorted(names, key=locate.natural) == [f"part-{n}.csv" for n in sorted(numbers)]


@pytest.mark.parametrize(
    "name",
    [
        "quotes.csv",
        "semicolons.csv",
        "packed.csv.xz",
        "packed.csv.zip",
        "t.parquet",
        "t.arff",
        "t.npy",
        "t.libsvm",
        "group.zarr",
    ],
)
def test_damage_gives_a_table_or_a_message(name, tmp_path):
    (FORMS.get(name) or MATRICES[name])(path := tmp_path / name)
    rng, refused = np.random.default_rng(0), 0
    files = [path] if path.is_file() else sorted(p for p in path.rglob("*") if p.is_file())
    for attempt in range(12):
        whole = (file := files[rng.integers(len(files))]).read_bytes()
        start = int(len(whole) * rng.random() ** 3)
        middle = [b"", rng.bytes(4), b'"', b"\n,"][attempt % 4]
        file.write_bytes(whole[:start] + (middle and middle + whole[start + len(middle) :]))
        refused += 1
        with suppress(InputError):
            loading.loaded(Data(path), source.Places(tmp_path / "cache"))
            refused -= 1
        file.write_bytes(whole)
    assert refused
