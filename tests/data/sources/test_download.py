"""Downloads from a loopback server that misbehaves as it is told to."""

import gzip
import os
import socket
import stat
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from pipeline import Data, InputError
from pipeline.data.sources.places import Places
from pipeline.errors import JobError
from pipeline.system import retries, storage
from tests import loading

NOON = "Tue, 01 Sep 2026 12:00:00 GMT"


def table(first):
    return b"a,b\n" + b"".join(b"%d,%d\n" % (first + i, i % 7) for i in range(2000))


def column(first):
    return list(range(first, first + 2000))


class Handler(BaseHTTPRequestHandler):
    """Each request takes the next of the server's `script`, which overrides its `usual` ways."""

    def do_GET(self):
        self.server.asked.append(self.headers)
        script = self.server.script
        now = SimpleNamespace(**self.server.usual | (script.pop(0) if script else {}))
        if now.reset:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            os.close(self.connection.detach())
            return
        body, status, headers = now.body, now.status, dict(now.headers)
        current = self.headers["If-Range"] in (None, *headers.values()) or now.careless
        if self.headers["Range"] and now.ranges and current:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            body, status = body[start:], 206 if start < len(body) else 416
        self.send_response_only(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: now.cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr(retries, "time", SimpleNamespace(sleep=(pauses := []).append))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return pauses


@pytest.fixture
def server(tmp_path, pauses):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.script = [], []
        server.usual = {"body": table(1000), "status": 200, "headers": {"ETag": '"1"'}, "cut": None}
        server.usual |= {"reset": False, "ranges": True, "careless": False}
        server.load = lambda name="t.csv": load(server.server_port, tmp_path, name)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def load(port, folder, name):
    table = loading.loaded(Data(f"http://127.0.0.1:{port}/{name}"), Places(folder / "cache")).table
    return table.read(range(table.rows))[:, 0].tolist()


def test_a_reset_connection_is_tried_again_a_few_times(server, pauses):
    server.script += [{"reset": True}] * 6
    with pytest.raises(JobError, match=r"failed 4 times.*fetch the file yourself"):
        server.load()
    assert (server.load(), pauses) == (column(1000), [0.5, 2, 8, 0.5, 2])


def test_a_refused_connection_is_tried_again(server, pauses, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False) as late:
        late.asked, late.script, late.usual = [], [], server.usual
        late.server_bind()
        with pytest.raises(InputError, match=r"refused.*Check the address"):
            load(late.server_port, tmp_path, "t.csv")
        assert pauses == [0.5, 2, 8]

        def start(_):
            late.server_activate()
            threading.Thread(target=late.handle_request).start()

        monkeypatch.setattr(retries.time, "sleep", start)
        assert load(late.server_port, tmp_path, "t.csv") == column(1000)


@pytest.mark.parametrize(
    ("status", "asked", "pause"),
    [
        (429, "7", 7),
        (503, NOON.replace("00 GMT", "40 GMT"), 40),
        (503, "soon", 0.5),
        (500, "0", 0.5),
    ],
)
def test_retry_after_is_honoured(server, pauses, status, asked, pause):
    for _ in "download", "check of its version":
        server.script.append({"status": status, "headers": {"Retry-After": asked, "Date": NOON}})
        assert server.load() == column(1000)
    assert (pauses, len(server.asked)) == ([pause, pause], 4)


def test_a_very_long_pause_ends_the_job(server, pauses):
    server.script.append({"status": 429, "headers": {"Retry-After": "86400"}})
    with pytest.raises(JobError, match="a pause of 86,400 s"):
        server.load()
    assert not pauses


@pytest.mark.parametrize(
    ("headers", "validator"),
    [({"ETag": '"1"'}, '"1"'), ({"ETag": 'W/"1"', "Last-Modified": NOON}, NOON)],
)
def test_a_transfer_goes_on_however_often_it_breaks(server, headers, validator):
    server.usual |= {"cut": 2000, "headers": headers}
    assert server.load() == column(1000)
    ranges = [(asked["Range"], asked["If-Range"]) for asked in server.asked[1:]]
    assert ranges == [(f"bytes={start}-", validator) for start in range(2000, 14_004, 2000)]


def test_a_transfer_goes_on_without_a_validator(server):
    server.usual["headers"] = {}
    server.script.append({"cut": 10_000})
    assert server.load() == column(1000)
    assert [asked["Range"] for asked in server.asked] == [None, f"bytes={10_000 - 4096}-"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"ranges": False}),
        ({}, {"headers": {"ETag": '"2"'}}),
        ({}, {"headers": {"ETag": '"2"'}, "careless": True}),
        ({"headers": {}}, {"headers": {}}),
        ({"headers": {}, "body": table(10**20), "cut": 40_000}, {"headers": {}}),
    ],
    ids=["no ranges", "changed", "If-Range ignored", "no validator", "shrunk"],
)
def test_two_versions_are_never_joined(server, before, after):
    server.script.append(server.usual | {"cut": 5000} | before)
    server.usual |= {"body": table(5000)} | after
    assert server.load() == column(5000)


def test_a_server_that_always_breaks_at_one_place_is_given_up(server, tmp_path):
    server.usual |= {"cut": 5000, "ranges": False}
    with pytest.raises(JobError, match="failed 4 times"):
        server.load()
    assert not list(tmp_path.glob("cache/downloads/*/*"))


@pytest.mark.parametrize(
    ("name", "encoding", "body"),
    [
        ("t.csv.gz", "gzip", gzip.compress(table(1000))),
        ("t.csv.gz", "x-gzip", gzip.compress(gzip.compress(table(1000)))),
        ("t.csv", "gzip", gzip.compress(table(1000))),
        ("t.csv", "deflate", zlib.compress(table(1000))),
        ("t.csv", "identity", table(1000)),
    ],
    ids=["labelled", "twice", "gzip", "deflate", "identity"],
)
def test_a_content_encoding_is_read_rightly_also_after_a_break(server, name, encoding, body):
    server.usual |= {"body": body, "headers": {"ETag": '"1"', "Content-Encoding": encoding}}
    server.script.append({"cut": 100})
    assert server.load(name) == column(1000)


def test_an_encoded_body_that_ends_early_is_refused(server):
    body = gzip.compress(table(1000))[:-500]
    server.usual |= {"body": body, "headers": {"Content-Encoding": "gzip"}}
    with pytest.raises(InputError, match="not whole gzip"):
        server.load()


def test_a_copy_is_kept_until_its_version_changes(server):
    assert server.load() == column(1000)
    server.usual["body"] = table(5000)
    assert server.load() == column(1000)
    server.usual["headers"] = {"ETag": '"2"'}
    assert server.load() == column(5000)


@pytest.mark.parametrize("mask", [0o002, 0o027])
def test_files_and_drafts_follow_the_umask(server, tmp_path, mask):
    before = os.umask(mask)
    try:
        server.load()
        with storage.draft_of(tmp_path / "cache/m.zarr") as draft:
            draft.mkdir()
            modes = {(p.is_dir(), stat.S_IMODE(p.stat().st_mode)) for p in tmp_path.rglob("*")}
    finally:
        os.umask(before)
    assert modes == {(True, 0o777 & ~mask), (False, 0o666 & ~mask)}


@pytest.mark.slow
def test_a_fragment_is_in_no_output_store_or_cache(server, commands, tmp_path):
    data = f"--data=http://127.0.0.1:{server.server_port}/t.csv#key=hush"
    server.load("t.csv#key=hush")  # into the cache, as the commands are offline
    said = [
        commands("run", "fit", data, "--set", "neurons=3", "--out", "m.zarr", "--json"),
        commands("predict", "m.zarr", data, "--out", "p.csv"),
        commands("predict", "m.zarr", data.replace("t.csv", "other.csv"), "--out", "q.csv"),
    ]
    assert [status for status, *_ in said] == [0, 0, 2]
    assert "hush" not in repr([said, storage.read_all(tmp_path)])
