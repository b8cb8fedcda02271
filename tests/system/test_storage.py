import pytest

from pipeline.system import storage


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
