"""`predict --keep` reads its input twice, and never joins the rows of two versions."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from pipeline import InputError, Reading
from pipeline.data.column import Form
from pipeline.data.parsing.carried import CarriedColumns
from pipeline.data.parsing.matching import Expected
from pipeline.data.sources import locate
from pipeline.data.sources.source import Origin
from pipeline.jobs import predictions

ROWS = "id,x\n10,1\n11,2\n12,3\n"
CHANGES = {
    "shorter": ROWS.removesuffix("12,3\n"),
    "longer": ROWS + "13,4\n",
    "reordered": "id,x\n12,3\n11,2\n10,1\n",
    "another value": ROWS.replace("11,2", "11,7"),
}


@pytest.mark.parametrize("stamp", ["tells", "stays"])
@pytest.mark.parametrize("name", ["a.csv", "b.csv"])
@pytest.mark.parametrize("change", CHANGES)
def test_any_change_is_noticed(tmp_path, monkeypatch, change, name, stamp):
    for each in "a.csv", "b.csv":
        (tmp_path / each).write_text(ROWS)
    files = [replace(file, settled=stamp == "tells") for file in locate.files(str(tmp_path))]
    if stamp == "stays":  # as within one tick of a coarse clock
        monkeypatch.setattr(locate.File, "check_unchanged", lambda _: None)
    given = Origin("t", files, Reading()), Expected((Form("x"),), "it", others_allowed=True), ["id"]
    assert CarriedColumns(*given).take(6)["id"].to_pylist() == ["10", "11", "12"] * 2
    carried = CarriedColumns(*given)
    before = (tmp_path / name).stat()
    (tmp_path / name).write_text(CHANGES[change])
    os.utime(tmp_path / name, ns=(before.st_atime_ns, before.st_mtime_ns + 10**9))
    with pytest.raises(InputError, match="changed while"):
        carried.take(6)


def test_the_command_refuses_and_writes_nothing(commands, monkeypatch):
    Path("t.csv").write_text("x,y\n" + "".join(f"{i / 7},{i / 3}\n" for i in range(50)))
    assert commands("run", "fit", "--data", "t.csv", "--set", "neurons=3", "--out", "m")[0] == 0
    Path("new.csv").write_text(ROWS)
    tables = predictions._tables

    def changed_first(*arguments):
        Path("new.csv").write_text(CHANGES["reordered"])
        return tables(*arguments)

    monkeypatch.setattr(predictions, "_tables", changed_first)
    status, _, err = commands("predict", "m", "--data", "new.csv", "--keep", "id", "--out", "p.csv")
    assert (status, "changed while" in err, Path("p.csv").exists()) == (2, True, False)
