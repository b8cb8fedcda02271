"""Units, ledgers' signs, errors and times, as programs write them into cells."""

import numpy as np
import pandas as pd
import pytest

from pipeline.data.parsing import frames
from pipeline.data.parsing.matching import Expected
from pipeline.errors import InputError
from pipeline.settings import Reading

AMOUNTS = np.random.default_rng(0).normal(20, 30, 60).round(1)
DAYS = pd.date_range("2023-08-20", periods=60, freq="3D")
SECONDS = (DAYS - pd.Timestamp(0)).total_seconds().to_numpy()


def read(cells, like=None, **reading):
    expected = like and Expected((like.columns[0].form,), "the model")
    return frames.table(pd.DataFrame({"c": cells}), Reading(**reading), expected)


def written(spelling):
    return [spelling.format(amount) for amount in AMOUNTS]


@pytest.mark.parametrize("spelling", ["{} lb", "{}km/h", "{} °C", "{} m2", "USD {}", "{} sq ft"])
def test_a_number_is_read_without_its_unit(spelling):
    assert read(written(spelling)).held[:, 0].tolist() == AMOUNTS.tolist()


@pytest.mark.parametrize(("one", "other"), [("{} lb", "{} oz"), ("{} mW", "{} MW"), ("${}", "€{}")])
def test_two_units_are_never_taken_for_one(one, other):
    with pytest.raises(InputError, match="in one unit"):
        read(written(one) + written(other)[:5])
    with pytest.raises(InputError, match="in one unit"):
        read(written(other), like=read(written(one)))


@pytest.mark.parametrize("ends", ["ABC", [" Elm Road", " Quay"], [" am", " pm"]])
def test_seats_addresses_and_hours_are_not_amounts(ends):
    assert read([f"{number}{end}" for number in range(1, 13) for end in ends]).columns[0].text


def test_a_ledgers_minus_and_a_spreadsheets_errors():
    cells = ["3.5-", "1,200.25 -", "#VALUE!", "#ZAHL!", "####", "Err:502", "４.５"]
    np.testing.assert_equal(read(cells).held[:, 0], [-3.5, -1200.25, *[np.nan] * 4, 4.5])


def test_float32_changes_neither_a_mark_for_gaps_nor_a_category():
    single = np.array([0.3, -99.9, 1.7], np.float32)
    assert np.isnan(read(single, missing=[-99.9]).held[:, 0]).tolist() == [False, True, False]
    table = read(single, categories="c")
    np.testing.assert_equal(read(["0.3", "-99.9", "1.7"], like=table).held, table.held)


@pytest.mark.parametrize("date_format", [None, "%s"])
@pytest.mark.parametrize("per_second", [1, 10**3, 10**9])
def test_time_since_1970_is_a_date_in_any_unit(per_second, date_format):
    table = read(SECONDS.astype(int) * per_second, dates="c", date_format=date_format)
    np.testing.assert_allclose(table.held[:, 0], SECONDS, rtol=1e-14)


@pytest.mark.parametrize(
    "spelling", ["%B %dth, %Y", "%d%b%Y", "%d. %m. %Y", "%b. %d, %Y", "%Y年%m月%d日", "%d-%m-%y"]
)
def test_dates_as_other_programs_spell_them(spelling):
    assert read(DAYS.strftime(spelling)).held[:, 0].tolist() == SECONDS.tolist()


def test_a_short_year_that_may_come_first_is_refused():
    with pytest.raises(InputError, match="or the year could come first"):
        read(DAYS.strftime("%y/%m/%d"))


@pytest.mark.parametrize("spell", [lambda times: times, lambda times: times.astype(str)])
def test_local_times_are_not_compared_with_ones_that_have_an_offset(spell):
    times = DAYS + pd.Timedelta(hours=9)
    local, zoned = spell(times), spell(times.tz_localize("Asia/Tokyo"))
    for before, now in ((local, zoned), (zoned, local)):
        with pytest.raises(InputError, match="offset from UTC"):
            read(now, like=read(before))
    utc = spell(times.tz_localize("UTC"))
    assert read(utc, like=read(local)).held.tolist() == read(local).held.tolist()


def test_cells_that_are_wrapped_for_excel_are_read_as_bare_ones(load):
    rows = "".join(f'="{amount}",="0{i % 3}",{i % 7}\n' for i, amount in enumerate(AMOUNTS))
    table = load('size,zone,y\n="",="01",2\n' + rows).table
    assert [column.kind for column in table.columns] == ["number", "category", "number"]
    np.testing.assert_equal(table.read(range(61))[:, 0], [np.nan, *AMOUNTS])
