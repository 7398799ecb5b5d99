import hashlib
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests

from physlm_bench.errors import UnsupportedError
from physlm_bench.facts import downloads
from physlm_bench.facts.downloads import Download, fetch


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    (tmp_path / "蒙学").mkdir()
    (tmp_path / "蒙学/text.txt").write_bytes(b"whole")
    monkeypatch.setitem(
        downloads.DOWNLOADS, "text", Download("蒙学/text.txt", hashlib.sha256(b"whole").hexdigest())
    )
    monkeypatch.setenv("PHYSLM_MIRROR", str(tmp_path))
    return tmp_path


def test_a_file_comes_over_http_and_then_from_the_cache(mirror, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=mirror)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("PHYSLM_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        assert fetch("text").read_bytes() == b"whole"
        with pytest.raises(UnsupportedError, match="HTTP 404"):
            fetch("idioms")
        server.shutdown()
    assert fetch("text").read_bytes() == b"whole"


def test_a_damaged_download_is_caught_and_not_kept(mirror):
    (mirror / "蒙学/text.txt").write_bytes(b"who")
    with pytest.raises(UnsupportedError, match="damaged"):
        fetch("text")
    (mirror / "蒙学/text.txt").write_bytes(b"whole")
    assert fetch("text").read_bytes() == b"whole"


def test_a_damaged_cache_is_fetched_again(mirror):
    fetch("text").write_bytes(b"rot")
    assert fetch("text").read_bytes() == b"whole"


def test_a_host_out_of_reach_is_tried_once_and_its_password_is_not_shown(monkeypatch):
    attempts, get = [], requests.get
    monkeypatch.setattr(
        requests, "get", lambda *args, **kwargs: attempts.append(args) or get(*args, **kwargs)
    )
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PHYSLM_MIRROR", f"http://me:secret@127.0.0.1:{deaf.getsockname()[1]}")
        for name in ("emma", "idioms"):
            with pytest.raises(UnsupportedError, match=r"cannot be reached.*physlm data fetch") as caught:
                fetch(name)
    assert len(attempts) == 1
    assert "secret" not in str(caught.value)
