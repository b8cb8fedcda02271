import bz2
import gzip
import lzma

import numpy as np
import pytest

from pipeline import Data, Fit, InputError, Reading, Replay
from pipeline.data.cache import shards
from pipeline.data.judging import remarks, totals
from pipeline.data.parsing.formats import lines
from pipeline.data.sources import source
from pipeline.errors import JobError
from pipeline.jobs.plan import plan
from pipeline.system import console
from tests import loading

CLEAN = "size,colour,price\n1.5,red,10\n-2.25,blue,20.5\n3e2,red,30\n"
ROWS = CLEAN.partition("\n")[2]
ARFF = """% a comment
@RELATION shop
@attribute 'size' REAL
@attribute colour {red, blue}
@attribute price numeric

@DATA
"""


FORMS = {
    "clean.csv": CLEAN,
    "no-header.csv": ROWS,
    "bom-crlf.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "no-last-newline.csv": CLEAN.rstrip(),
    "blank-rows.csv": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "spaced.csv": CLEAN.replace(",", ", "),
    "quoted.csv": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "aligned.txt": CLEAN.replace(",", "   "),
    "decimal-comma.csv": CLEAN.replace(",", ";").replace(".", ","),
    "trailing-comma.csv": CLEAN.replace("\n", ",\n"),
    "pandas-index.csv": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.split())),
    "pandas-numbered.csv": "0,1,2\n" + ROWS,
    "pandas-partly-named.csv": "0,1,price\n" + ROWS,
    "years.csv": "2019,colour,2020\n" + ROWS,
    "zipped.csv.gz": gzip.compress(CLEAN.encode()),
    "zipped.csv.bz2": bz2.compress(CLEAN.encode()),
    "zipped.csv.xz": lzma.compress(CLEAN.encode()),
    "pipes.txt": CLEAN.replace(",", "|"),
    "title.csv": "Sales report\n" + CLEAN,
    "padded-title.csv": "Sales report,,\nPrinted 1 May,,\n,,\n" + CLEAN,
    "title-semicolons.csv": "Sales, by colour\n\n" + CLEAN.replace(",", ";"),
    "title-no-header.csv": "Sales report\n" + ROWS,
    "notes.csv": CLEAN + ",,\nNotes,,\nPrinted:,2026-01-02,\n\nPrices are in euros, net of tax\n",
    "row-count.csv": CLEAN + "(3 rows)\n",
    "source.csv": CLEAN + "Source: the shop,,\n",
    "indented.csv": ",Sales,,\n,2026-01-02,,\n" + "".join(f",{r}\n" for r in CLEAN.split()),
    "group-header.csv": "Goods,,Money\n" + CLEAN,
    "remark-beside.csv": CLEAN.replace("\n", ",,\n").replace("20.5,,", "20.5,,check this"),
    "same-name.csv": CLEAN.replace("colour", "size").replace("3e2", "size,size,price\n3e2"),
    "total.csv": CLEAN + "Total,,60.5\nAverage,,20.17\n\nEnd of report\n",
    "units.csv": CLEAN.replace("price\n", "price\ncm,,€\n"),
    "joined.csv": CLEAN.replace("3e2", "\ufeffsize,colour,price\n3e2"),
    "title-with-commas.csv": "Sales, by size, and colour\n\n" + CLEAN,
    "json.log": "".join(
        '{{"size": {}, "colour": "{}", "price": {}}}\n'.format(*r.split(",")) for r in ROWS.split()
    ),
    "sep.csv": "sep=;\n" + CLEAN.replace(",", ";"),
    "numpy.csv": "# a note\n# " + CLEAN,
    "r-row-names.csv": "size,colour,price\n" + "".join(f"r{r[:2]},{r}\n" for r in ROWS.split()),
    "comma-after-rows.csv": "size,colour,price\n" + ROWS.replace("\n", ",\n"),
    "comma-after-header.csv": "size,colour,price,\n" + ROWS,
    "comma-after-some.csv": CLEAN.replace("20.5", "20.5,"),
    "header-again.csv": CLEAN.replace("3e2", "size,colour,price\n3e2"),
    "full-width.csv": CLEAN.replace("red", "ｒｅｄ", 1),
    "mixed-case.csv": CLEAN.replace("red", "RED", 1).replace("blue", "Blue"),
    "unseen-spaces.csv": CLEAN.replace("red", "red\xa0", 1).replace("1.5", "\xa01.5"),
    "spaced-quotes.csv": CLEAN.replace(",red", ', "red, dark"'),
    "line-break.csv": CLEAN.replace("red", '"red\nand\n""dark"""'),
    "money.csv": CLEAN.replace(",10", ",$10").replace(",20.5", ",$20.50").replace("-2", "−2"),
    "percent.csv": CLEAN.replace("1.5", "150%").replace("-2.25", "(225%)"),
    "plain.arff": ARFF + ROWS + "% the end, isn't it\n",
    "quoted.arff": ARFF
    + ROWS.replace("red", "'red'", 1).replace(",", ", ").replace(" blue", '"blue"'),
    "spaces.arff.gz": gzip.compress((ARFF + ROWS.replace(",", " ")).encode()),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_values(load, name):
    problem = load(FORMS[name], name)
    block = problem.table.read(range(problem.rows))
    assert problem.features().of(block).tolist() == [[1.5, 0, 1], [-2.25, 1, 0], [300, 0, 1]]
    assert problem.labels(block).tolist() == [10, 20.5, 30]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\n4,red\n", "line 6 has 2 fields where 3 are expected"),
        (CLEAN + "4,red,5,6\n", "line 5 has 4 fields where 3 are expected"),
        (CLEAN + "inf,red,5\n", "line 5 has 'inf' in column 'size'"),
        (CLEAN + "1e300,red,5\n", r"line 5 has '1e\+300' in column 'size'"),
        (CLEAN + "Total,red,5\n", "line 5 has 'Total' in column 'size'"),
        ("a,b\n$1,2\n$3,4\n€5,6\n", "line 4 has '€5' in column 'a'"),
        ("a,b\n01/02/2024,2\n01/03/2024,4\n", "line 2 has '01/02/2024' .* date_format=%d/%m/%Y"),
        ("a,b\n2024-01-02,2\n2024-01-03,4\n2024-13-01,5\n", "line 4 has '2024-13-01'"),
        ("a;b\n1.234;2\n5.678;4\n", "line 2 has '1.234' in column 'a'.* decimal=,"),
        ("a;b\n1,5;2\n2,5;4\n3.5;6\n", "line 4 has '3.5' in column 'a'"),
        ("a,b\n1,true\n2,false\n3,4,5\n", "line 4 has 3 fields"),
        ("a;b\n1,234;2\n5,678;4\n", "line 2 has '1,234' in column 'a'"),
        ("1,2\n3,4,5\n6,7,8\n9,1,2\n", "line 1 has 2 fields"),
        ('a,b\n1,no\n2,"no\n3,yes\n4,no\n', "line 3 opens a quotation mark"),
        ('a,b,c\n1,no,2\n2,",3\n3,yes,4\n4,",5\n', "line 3 opens a quotation mark"),
        ('"",""\n"",""\n', "no rows"),
        (CLEAN + "The en", "line 5 has 1 fields"),
        pytest.param(("1," * 20_000 + "1\n") * 2, "at most 20,000", id="wide"),
        ("", "no rows"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("red", "rosé").encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_and_leaves_no_cache_entry(load, tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(content)
    assert not list(tmp_path.glob("cache/*/*"))


@pytest.mark.parametrize("gap", ["", "?", "NA", "nan", " N/A ", "NULL"])
def test_a_missing_input_gets_a_feature_of_its_own(load, gap):
    problem = load(CLEAN + f"{gap},red,5\n4,{gap},5\n")
    features = problem.features()
    assert list(features.names) == [
        *("size", "size: missing", "colour=blue", "colour=red", "colour: missing")
    ]
    x = features.of(problem.table.read(range(3, 5)))
    np.testing.assert_array_equal(x, [[np.nan, 1, 0, 1, 0], [4, 0, 0, 0, 1]])


def test_a_row_without_a_target_is_left_out_of_a_fit_but_not_of_a_replay(load):
    problem = load(CLEAN + "4,red,\n")
    assert "2 training rows, tested on a random 1" in str(plan(Fit(), problem, None, None))
    assert "replay of 4 rows" in str(plan(Replay(), problem, None, None))


@pytest.mark.parametrize(
    ("content", "reading", "first"),
    [
        ("a;b\n1,234;2\n5,678;4\n", Reading(decimal=","), 1.234),
        ("a;b\n1,234;2\n5,678;4\n", Reading(decimal="."), 1234),
        ("a;b\n1.234;2,5\n5.678;4\n", Reading(), 1234),
        ('a,b\n"1,234",2.5\n"5,678",4\n', Reading(), 1234),
        ("a;b\n1 234,5;2\n5;4\n", Reading(), 1234.5),
        ("a,b\n02/01/1970,2\n03/01/1970,4\n", Reading(date_format="%d/%m/%Y"), 86_400),
        ("a,b\n01/02/1970,2\n01/13/1970,4\n", Reading(), 86_400),
        ("a,b\n02.01.1970 00:01,2\n03.01.1970,4\n", Reading(), 86_460),
        ("a,b\n2 Jan 1970,2\n3 Jan 1970,4\n", Reading(), 86_400),
        ("a,b\n1970-01-02T01:00:00.25+01:00,2\n1970-01-03,4\n", Reading(), 86_400.25),
        ("a,b\n19700102,2\n19700103,4\n", Reading(dates="a", date_format="%Y%m%d"), 86_400),
        ("a,b\n1700000000123456,2\n1,4\n", Reading(), 1_700_000_000_123_456),
        ("s,ip,b\n2.001,192.168.100.101,1\n3.002,192.168.100.102,2\n", Reading(), 2.001),
        ("a,tags,b\n7,p|q|r|s,1\n8,p|q|r|t,2\n", Reading(), 7),
        ("400,410,420,y\n0.5,0.1,0.2,a\n0.3,0.1,0.4,b\n", Reading(), 0.5),
        ("2026-01,2026-02\n7,1\n8,2\n", Reading(), 7),
        ("Report,,\nPeriod:,2026-01,\n,,\na,b,c\n7,1,2\n8,1,3\n9,1,4\n", Reading(), 7),
        ("a,b\n $(3.25) ,2\n $- ,4\n", Reading(), -3.25),
        ('a,b\n"1970-01-01 00:01:00,5",2\n1970-01-02 00:00:00 UTC,4\n', Reading(), 60.5),
        ("a,b\n01/Jan/1970:02:00:00 +0100,2\n02/Jan/1970:02:00:00 +0100,4\n", Reading(), 3600),
        ("a,b\nTRUE,2\nfalse,4\n", Reading(), 1),
        ("a,b\n-999,2\n1,4\n", Reading(missing=-999), np.nan),
        ("a,b\n#DIV/0!,2\n1,4\n2,4\n", Reading(missing="#DIV/0!"), np.nan),
        ("10,20\n7,2\n1,4\n", Reading(header=True), 7),
        ("1,2\n7,2\n1,4\n", Reading(skip_lines=1), 7),
        ("é,b\n7,2\n1,4\n".encode("utf-16"), Reading(encoding="utf-16"), 7),
        ("a:b\n7:2\n1:4\n", Reading(delimiter=":"), 7),
        ('a,b,c\n7,",2\n1,",4\n', Reading(quote=""), 7),
    ],
)
def test_values_are_read_as_written_or_as_stated(load, content, reading, first):
    np.testing.assert_equal(load(content, reading=reading).table.read(range(1))[0, 0], first)


@pytest.mark.parametrize(
    ("early", "late", "value"),
    [
        ("7", "7.5", 7.5),
        ("7", "7,5", 7.5),
        ("7", "€7", 7),
        ("", "1970-01-02", 86_400),
        ("", "3", 3),
    ],
)
def test_a_column_may_show_its_form_late_in_the_file(load, monkeypatch, early, late, value):
    monkeypatch.setattr(lines, "_SAMPLE_CHARACTERS", 100)
    monkeypatch.setattr(lines, "CHUNK_CHARACTERS", 100)
    text = "a;b\n" + "".join(f"{early};{i}\n" for i in range(200)) + f"{late};1\n"
    assert load(text).table.read(range(200, 201))[0, 0] == value


def test_a_line_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(lines, "LONGEST_LINE", 1000)
    with pytest.raises(InputError, match="line 5 has more than 1,000 characters"):
        load(CLEAN + "1" * 2000)


def test_identifiers_are_left_out_unless_asked_for(load):
    text = "name,order_id,paid,y\n" + "".join(f"n{i},{i},{i},{i % 2}\n" for i in range(1500))
    assert list(load(text).features().names) == ["paid"]
    kept = load(text, reading=Reading(numbers="order_id", categories="name", ignore="paid"))
    assert list(kept.features().names) == ["order_id"]  # each name is too rare to be stored
    repeated = load(text + 2 * text.partition("\n")[2], reading=Reading(categories="name"))
    assert (repeated.features().sources == "name").sum() == 256
    with pytest.raises(InputError, match="more than 1,000 values, too many for classes"):
        load(text, target="name")


def test_a_gzip_cut_short_is_refused(load):
    rows = "".join(f"{i},{i * i}\n" for i in range(5000))
    with pytest.raises(InputError, match="copy it again"):
        load(gzip.compress(rows.encode())[:-100], "t.csv.gz")


def test_chunks_join_up_and_lines_are_counted_across_them(load, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_CHARACTERS", 1000)
    monkeypatch.setattr(lines, "_SAMPLE_CHARACTERS", 1000)
    monkeypatch.setattr(shards, "_CHUNK_ROWS", 256)
    values = np.random.default_rng(0).standard_normal(2000)
    text = "x,y\n" + "".join(f"{v:.17g},{'cba'[i // 700]}\n" for i, v in enumerate(values))
    problem = load(text)
    block = problem.table.read(range(2000))
    np.testing.assert_array_equal(block[:, 0], values)
    assert problem.classes == ("a", "b", "c")
    np.testing.assert_array_equal(problem.labels(block), 2 - np.arange(2000) // 700)
    with pytest.raises(InputError, match="line 2002 has 1 fields"):
        load(text + "7\n")


def test_a_file_is_ingested_once_and_again_when_it_changes(load, capsys):
    first = load(CLEAN).table.segments
    capsys.readouterr()
    with console.verbosity(True):
        assert load(CLEAN, target="size").table.segments == first
        assert "ingest" not in capsys.readouterr().err
        assert load(CLEAN.replace("10", "11")).table.read(range(1))[0, 2] == 11
        assert "ingest" in capsys.readouterr().err


def test_a_lost_chunk_is_noticed(load):
    ingested = load(CLEAN).table
    (ingested.segments[0].shard.path / "c.0.0").unlink()
    with pytest.raises(JobError, match="damaged"):
        ingested.read(range(3))


@pytest.mark.parametrize(
    ("data", "classes"),
    [
        ({}, None),
        ({"task": "classification"}, (10, 20.5, 30)),
        ({"target": "colour"}, ("blue", "red")),
        ({"target": "-2"}, ("blue", "red")),
    ],
)
def test_the_task_follows_the_target_unless_it_is_set(load, data, classes):
    assert load(CLEAN, **data).classes == classes


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"target": "cost"}, "one of: size, colour, price"),
        ({"target": 3}, "from 0 to 2"),
        ({"target": "colour", "task": "regression"}, "holds text"),
        ({"rows": 4}, "the data has 3"),
    ],
)
def test_an_impossible_problem_is_refused(load, data, message):
    with pytest.raises(InputError, match=message):
        load(CLEAN, **data)


def test_a_bad_value_in_the_first_row_does_not_make_it_a_header(load):
    with pytest.raises(InputError, match="line 1 has 'oops'"):
        load("1,oops,3\n4,5,6\n7,8,9\n")


def test_other_spellings_are_merged_and_announced_unless_case_matters(load):
    text = "a,y\nred,1\nros\u00e9,2\nrose\u0301,3\nRed.,4\nred,5\n"
    assert list(load(text).features().names) == ["a=red", "a=ros\u00e9"]
    (doubt,) = remarks.doubts(load(text))
    assert "'Red.' is read as 'red'" in doubt
    assert len(load(text, reading=Reading(cased="a")).features()) == 3


def test_a_last_row_of_sums_is_refused(load):
    with pytest.raises(InputError, match=r"'price', row 4 is the sum .* rows=3"):
        totals.refuse(load(CLEAN + "299.25,Total,60.5\n"))
    rows = "a,b,y\n" + "".join(f"red,{i},{2 * i}\n" for i in range(100))
    for footer in ",4950,9900\n", "All,4950,9900\nAverage,49.5,99\n":
        with pytest.raises(InputError, match="set rows=100"):
            totals.refuse(load(rows + footer))
    totals.refuse(load(rows + "red,5000,9000\n"))


def test_later_rows_settle_a_doubt(load, monkeypatch):
    monkeypatch.setattr(lines, "_SAMPLE_CHARACTERS", 100)
    for first in "01/01/1970", "02/01/1970":
        text = "a,b\n" + f"{first},1\n" * 99 + "03/01/1970,1\n" * 2000 + "13/01/1970,2\n"
        assert load(text).table.read(range(99, 100))[0, 0] == 2 * 86_400


def test_one_files_dates_or_numbers_do_not_settle_anothers_by_chance(tmp_path):
    for texts, message in {
        ("a,b\n01/01/2026,1", "a,b\n01/02/2026,2"): "day or the month",
        ("a,b\n13/01/2026,1", "a,b\n01/13/2026,2"): "Write them alike",
        ("a,b\n1.5,1", "a;b\n1,234;2"): "thousands or decimals",
    }.items():
        for number, text in enumerate(texts):
            (tmp_path / f"{number}.csv").write_text(text)
        with pytest.raises(InputError, match=message):
            loading.loaded(Data(tmp_path / "*.csv"), source.Places(tmp_path / "cache"))


def test_padded_labels_stay_as_they_are(load):
    assert load("a,y\n1,01\n2,02\n3,10\n").classes == ("01", "02", "10")


def test_amounts_read_as_categories_are_announced(load):
    (doubt,) = remarks.doubts(
        load('"a", "b"\n' + "".join(f"{i % 15} pallets,{i}\n" for i in range(60)), target="b")
    )
    assert doubt.startswith("'a' is read as categories, such as '0 pallets'")


@pytest.mark.parametrize("value", ["green", "red % a note"])
def test_an_arff_category_must_be_declared(load, value):
    with pytest.raises(InputError, match=f"line 11 has '{value}' .* does not declare"):
        load(ARFF + ROWS + f"1,{value},2\n", "t.arff")


def test_notes_are_found_at_the_end_of_a_long_file_and_rows_of_prose_are_kept(load, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_CHARACTERS", 101)
    monkeypatch.setattr(lines, "_SAMPLE_CHARACTERS", 100)
    assert load(CLEAN + ROWS * 30 + "\nEnd of the report\n").rows == 93
    assert load("text,y\n" + "fine,p\n\nit was not so good,q\n\n" * 3).rows == 6


def test_a_last_total_is_skipped_unless_it_is_a_category(load):
    assert load("sex,y\n" + "f,1\nm,2\n" * 15 + "Total,45\n").rows == 30
    assert load("sex,y\n" + "f,1\nm,2\nTotal,3\n" * 15).rows == 45
