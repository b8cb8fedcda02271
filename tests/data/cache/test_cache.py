import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pytest
import zarr

from pipeline import Data, cache
from pipeline.data.cache import inventory, shards
from pipeline.data.sources import fingerprints, locate
from pipeline.data.sources.places import Places
from pipeline.errors import JobError
from pipeline.system import lease
from tests import loading


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.setattr(locate, "SETTLING_SECONDS", 0.1)

    def rows(source):
        table = loading.loaded(Data(str(source)), Places(tmp_path / "cache")).table
        return table.read(range(table.rows))

    return rows


@pytest.fixture
def command(tmp_path, capsys):
    def command(*arguments):
        status = cache.main([*arguments, "--cache-dir", str(tmp_path / "cache"), "--json"])
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return command


def write(path, first, count=10_000):
    path.parent.mkdir(exist_ok=True)
    path.write_text("a,b\n" + "".join(f"{first + i},{i % 7}\n" for i in range(count)))
    return path


def spied(module, name):
    return patch.object(module, name, wraps=getattr(module, name))


def test_a_source_is_known_again_unread_until_it_changes(rows, tmp_path):
    file = write(tmp_path / "t.csv", 10_000)
    time.sleep(locate.SETTLING_SECONDS)
    rows(file)
    with spied(fingerprints, "hashed") as hashed, spied(shards, "write") as written:
        assert rows(file)[0, 0] == 10_000
        assert (hashed.call_count, written.call_count) == (0, 0)
        before = file.stat()
        write(file, 20_000)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert file.stat().st_size == before.st_size
        assert rows(file)[0, 0] == 20_000


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["a digit", b"[1]", b'{"t.csv": 3}', b""])
def test_a_damaged_record_of_fingerprints_is_not_believed(tmp_path, damage):
    file = write(tmp_path / "t.csv", 10_000)
    time.sleep(locate.SETTLING_SECONDS)
    files = locate.files(str(file))
    right = fingerprints.known(files, tmp_path)[0].fingerprint
    [record] = (tmp_path / fingerprints.FOLDER).iterdir()
    wrong = right[:-1] + "01"[right.endswith("0")]
    changed = record.read_bytes().replace(right.encode(), wrong.encode())
    record.write_bytes(changed if damage == "a digit" else damage)
    assert fingerprints.known(files, tmp_path)[0].fingerprint == right


def test_a_growing_folder_costs_only_its_new_files(rows, tmp_path):
    for day in range(3):
        write(tmp_path / f"in/{day}.csv", 10_000 * day)
    time.sleep(locate.SETTLING_SECONDS)
    rows(tmp_path / "in")
    write(tmp_path / "in/3.csv", 30_000)
    with spied(fingerprints, "hashed") as hashed, spied(shards, "write") as written:
        assert rows(tmp_path / "in")[:, 0].tolist() == list(range(40_000))
    assert (hashed.call_count, written.call_count) == (1, 1)


def test_runs_at_once_ingest_a_file_once(rows, tmp_path):
    file = write(tmp_path / "t.csv", 0)
    with spied(shards, "write") as written, ThreadPoolExecutor(3) as pool:
        firsts = [table[:, 0].tolist() for table in pool.map(rows, [file] * 3)]
    assert (firsts, written.call_count) == ([list(range(10_000))] * 3, 1)


@pytest.mark.parametrize("count", [1, 65_536, 200_001])
def test_an_array_is_two_files_that_zarr_reads(tmp_path, count):
    values = np.random.default_rng(0).random((count, 3))
    shard = shards.write(tmp_path, np.array_split(values, 7), 3)
    shard.describe({})
    assert len(list(tmp_path.iterdir())) == 2
    np.testing.assert_array_equal(zarr.open_array(tmp_path)[:], values)
    np.testing.assert_array_equal(shard.read(range(count // 3, count)), values[count // 3 :])


def test_a_damaged_entry_is_reported_and_then_made_again(rows, tmp_path):
    file = write(tmp_path / "t.csv", 0)
    expected, array = rows(file), next(tmp_path.rglob("c.0.0"))
    content = bytearray(array.read_bytes())
    content[100] ^= 1
    array.write_bytes(content)
    with pytest.raises(JobError, match="is damaged"):
        rows(file)
    np.testing.assert_array_equal(rows(file), expected)


def test_arrays_that_were_cut_short_are_all_made_again_at_once(rows, tmp_path):
    for day in range(3):
        write(tmp_path / f"in/{day}.csv", 10_000 * day)
    rows(tmp_path / "in")
    for array in list(tmp_path.rglob("c.0.0")):
        os.truncate(array, 100)
    assert rows(tmp_path / "in")[:, 0].tolist() == list(range(30_000))


@pytest.mark.parametrize("names", [["table.json"], ["table.json", "zarr.json"]], ids=" and ".join)
def test_a_damaged_description_is_never_believed(tmp_path, names):
    (file := tmp_path / "t.csv").write_text("a,b\n" + "1.5,x\n2.5,y\n3.5,z\n" * 9)
    rng = random.Random(0)

    def known():
        loaded = loading.loaded(Data(str(file)), Places(tmp_path / "cache"))
        return loaded.table.columns, loaded.table.read(range(loaded.table.rows)).tolist()

    whole = known()
    for _ in range(25):
        for path in (next(tmp_path.rglob(name)) for name in names):
            content = bytearray(path.read_bytes())
            described = range(content.index(b'"shards"'), len(content))
            content[rng.choice([p for p in described if chr(content[p]).isalnum()])] ^= 1
            path.write_bytes(content)
        with spied(shards, "write") as written:
            assert known() == whole
        assert written.call_count == ("zarr.json" in names)  # a whole array is used again


def test_a_damaged_record_of_a_source_is_cleaned_away(rows, command, tmp_path):
    rows(write(tmp_path / "t.csv", 0, 5))
    record = next(tmp_path.glob("cache/sources/*"))
    record.write_text(record.read_text().replace('"used": "2', '"used": "x'))
    assert command("clean", "--older-than", "1")["freed_bytes"] > 0
    assert not record.exists()


def test_listing_and_cleaning(rows, command, tmp_path):
    for name, first in ("a", 0), ("b", 1), ("a", 2):
        rows(write(tmp_path / f"{name}.csv", first))
    mine = write(tmp_path / "cache/tables/mine.csv", 0, 1)
    listed = command("list")
    assert {(s["name"], s["rows"]) for s in listed["sources"]} == {
        ("a.csv", 10_000),
        ("b.csv", 10_000),
    }
    assert command("clean", "--older-than", "1") == {
        "removed": [],
        "freed_bytes": listed["unneeded_bytes"],
    }
    assert len(list(tmp_path.rglob("c.0.0"))) == 2
    assert "no source 'c.csv'" in command("clean", "c.csv")
    assert command("clean", "b.csv")["removed"] == ["b.csv"]
    with spied(shards, "write") as written:
        assert (rows(tmp_path / "a.csv")[0, 0], written.call_count) == (2, 0)
    assert command("clean", "--all")["removed"] == ["a.csv"]
    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file()] == [mine]


def test_a_users_file_among_the_downloads_is_never_cleaned(rows, command, tmp_path):
    (tmp_path / "cache").mkdir()
    rows(mine := write(tmp_path / "cache/downloads/mine.csv", 0))
    assert (command("clean", "--all")["removed"], mine.exists()) == (["mine.csv"], True)


def test_a_cache_in_use_is_not_cleaned(command, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.02)
    with inventory.in_use(tmp_path / "cache"):
        assert "is using" in command("clean", "--all")
