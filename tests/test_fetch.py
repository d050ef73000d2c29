import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from drfact.evaluation import fetch

CONTENT = b"otter\tOtters eat urchins.\t1.0\n"


@pytest.fixture
def publisher(write, monkeypatch):
    """A local server in place of the publishers. Yields its file and the paths asked for."""
    served, requests = write("site/best.tsv.gz", gzip.compress(CONTENT)), []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/best.tsv.gz"
        download = fetch.Download("best.tsv.gz", url, hashlib.sha256(CONTENT).hexdigest())
        monkeypatch.setattr(fetch, "DOWNLOADS", {"genericskb": [download]})
        yield served, requests
        server.shutdown()


def test_a_file_is_fetched_once(publisher, cli, tmp_path):
    for _ in range(2):
        assert cli("fetch", "--out", tmp_path / "data")[:2] == (0, f"{tmp_path / 'data'}\n")
    assert gzip.decompress((tmp_path / "data/best.tsv.gz").read_bytes()) == CONTENT
    assert publisher[1] == ["/best.tsv.gz"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"other"), "expected the SHA-256"),
        (b"<html>", "not a whole gzip"),
        (None, "404"),
    ],
    ids=["changed", "page", "gone"],
)
def test_a_bad_download_leaves_nothing(publisher, cli, tmp_path, content, message):
    publisher[0].unlink()
    if content:
        publisher[0].write_bytes(content)
    status, _, error = cli("fetch", "--out", tmp_path / "data")
    assert (status, list((tmp_path / "data").iterdir())) == (2, [])
    assert message in error


def test_a_different_file_of_that_name_is_kept(publisher, cli, write):
    mine = write("data/best.tsv.gz", b"mine")
    assert cli("fetch", "--out", mine.parent)[0] == 2
    assert mine.read_bytes() == b"mine"
