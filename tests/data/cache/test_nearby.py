"""A host keeps copies of what it reads from an object store."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from pipeline.data.cache import nearby, shards
from pipeline.system import storage

ROWS = np.random.default_rng(0).normal(size=(350, 3))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    nearby.release()
    monkeypatch.setenv("PIPELINE_SCRATCH_DIR", str(tmp_path))
    yield tmp_path / f"pipeline-rows-{os.getuid()}"
    nearby.release()


@pytest.fixture
def requests(folder, monkeypatch):
    """Read spans of a remote shard of four chunks, and count the requests that this took."""
    monkeypatch.setattr(shards, "_CHUNK_ROWS", 100)
    shard = shards.write(storage.place(f"memory://{folder.parent.name}/shard"), [ROWS], 3)
    made, read = [], storage.read
    monkeypatch.setattr(storage, "read", lambda *a: made.append(a) or read(*a))

    def requests(*spans):
        made.clear()
        for start, stop in spans:
            np.testing.assert_array_equal(shard.read(range(start, stop)), ROWS[start:stop])
        return len(made)

    yield requests
    storage.remove(shard.path)


def test_each_chunk_is_fetched_once(requests):
    assert requests((120, 130), (100, 200), (199, 200)) == 1
    assert requests((0, 350)) == 1
    assert requests((0, 350), (95, 305)) == 0


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[::-1]])
def test_a_damaged_copy_is_fetched_again(requests, folder, damage):
    requests((0, 350))
    for file in folder.iterdir():
        file.write_bytes(damage(file.read_bytes()))
    assert requests((0, 350), (0, 350)) == 1


def test_half_of_the_free_space_stays_free(requests, folder, monkeypatch):
    def usage(_):
        return SimpleNamespace(free=11_000 - sum(f.stat().st_size for f in folder.iterdir()))

    monkeypatch.setattr(shutil, "disk_usage", usage)
    assert requests((0, 350), (0, 200), (200, 350)) == 2
    assert usage(folder).free >= 5_500


def test_copies_can_be_turned_off(requests, monkeypatch):
    monkeypatch.setenv("PIPELINE_SCRATCH_DIR", "")
    assert requests((0, 350), (0, 350)) == 2


def test_another_users_folder_is_not_used(requests, folder, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 54321)
    assert requests((0, 350), (0, 350)) == 2
    assert not list(folder.parent.glob("*/*"))


def test_a_local_table_is_not_copied(folder, tmp_path):
    shards.write(tmp_path / "shard", [ROWS], 3).read(range(350))
    assert not folder.exists()


def test_processes_share_the_copies_and_the_last_removes_them(folder):
    nearby.keep("chunk", memoryview(b"rows"))
    code = "from pipeline.data.cache import nearby; print(nearby.read('chunk'), flush=1); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as other:
        assert other.stdout.readline() == "b'rows'\n"
        nearby.release()
        assert len(list(folder.iterdir())) == 1
        other.communicate("\n")
    assert not folder.exists()
