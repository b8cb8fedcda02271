import errno
from pathlib import Path

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from pipeline.errors import InputError
from pipeline.store import zarr_tree
from pipeline.system import storage


def publish(path, files):
    with storage.draft_of(path) as draft:
        draft.mkdir()
        for name, content in files.items():
            (draft / name).write_bytes(content)
        storage.publish(draft, path)


def refuse(*_, **__):
    raise PermissionError(errno.EACCES, "Access Denied")


@pytest.mark.parametrize("link", ["store", "store/group/link"])
def test_replacing_a_folder_leaves_what_its_links_point_to(tmp_path, link):
    (kept := tmp_path / "elsewhere/deep/file").parent.mkdir(parents=True)
    kept.write_text("kept")
    (tmp_path / link).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / link).symlink_to(tmp_path / "elsewhere")
    with storage.draft_of(tmp_path / "store") as draft:
        draft.mkdir()
        (draft / "new").write_text("new")
        storage.publish(draft, tmp_path / "store")
    assert kept.read_text() == "kept"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["elsewhere", "store"]
    assert [path.name for path in (tmp_path / "store").iterdir()] == ["new"]


def test_a_bulk_delete_that_fails_in_silence_is_made_good_or_refused(tmp_path, monkeypatch):
    store, new = storage.place(f"memory://{tmp_path.name}/m.zarr"), {"zarr.json": b"new"}
    publish(store, {"zarr.json": b"old", "chunk": b"old"})
    monkeypatch.setattr(MemoryFileSystem, "rm", lambda *_, **__: None)
    publish(store, new)
    assert storage.read_all(store) == new

    monkeypatch.setattr(MemoryFileSystem, "rm_file", refuse)
    with pytest.raises(InputError, match=r"deleting \S+zarr.json was refused"):
        publish(store, {"zarr.json": b"newer", "chunk": b"newer"})
    assert storage.read_all(store) == new


def test_a_folder_stays_if_its_replacement_cannot_be_put_in_place(tmp_path, monkeypatch):
    publish(tmp_path / "store", old := {"zarr.json": b"old"})
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(InputError, match="Access Denied"):
        publish(tmp_path / "store", {"zarr.json": b"new"})
    assert storage.read_all(tmp_path / "store") == old


def test_nothing_is_written_inside_a_store(tmp_path, commands):
    publish(tmp_path / "m.zarr", zarr_tree.completed({}, {}))
    status, _, err = commands("run", "fit", "--data=sea", "--out=m.zarr/in/n.zarr", "--overwrite")
    assert (status, "inside the store" in err) == (2, True)
    assert storage.names(tmp_path / "m.zarr") == ["zarr.json"]


def test_a_place_in_a_home_folder_that_does_not_exist_is_refused():
    with pytest.raises(InputError, match="home directory"):
        storage.place("~no-such-user/cache")
