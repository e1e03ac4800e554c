import hashlib
import json
import os
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import plugins
from EviGroundLib.cli import main


@pytest.fixture(autouse=True)
def plugin_directory(tmp_path, monkeypatch):
    plugins.register_plugins(tmp_path / "plugins", monkeypatch)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "plugins"


@pytest.fixture
def python(tmp_path):
    return plugins.create_venv(tmp_path / "environment")


@dataclass(frozen=True)
class CommandResult:
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def run_command(capfd):
    def run_command(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return CommandResult(status, *capfd.readouterr())

    return run_command


class HubHandler(BaseHTTPRequestHandler):
    """Serves ROOT/NAME as the repository NAME of any owner. As the proxy, it also records every other request."""

    def do_GET(self):
        self.server.requests.append(self.path)
        listing = re.match(r"/api/models/([^/]+/([^/]+))/(revision|tree)/(\w+)", self.path)
        download = re.match(r"/[^/]+/([^/]+)/resolve/(\w+)/(.+)", self.path)
        if listing and (self.server.root / listing[2]).is_dir():
            self._send_listing(*listing.groups())
        elif download and (self.server.root / download[1] / download[3]).is_file():
            self._send_body((self.server.root / download[1] / download[3]).read_bytes(), revision=download[2])
        else:
            self.send_error(404)

    do_HEAD = do_CONNECT = do_POST = do_GET

    def _send_listing(self, repository_id, name, endpoint, revision):
        directory = self.server.root / name
        files = {file.relative_to(directory).as_posix(): file for file in directory.rglob("*") if file.is_file()}
        if endpoint == "tree":
            body = [
                {"type": "file", "path": path, "size": file.stat().st_size, "oid": "0" * 40}
                for path, file in files.items()
            ]
        else:
            body = {"id": repository_id, "sha": revision, "siblings": [{"rfilename": path} for path in files]}
        self._send_body(json.dumps(body).encode(), revision)

    def _send_body(self, body, revision):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha1(self.path.encode()).hexdigest())
        self.send_header("X-Repo-Commit", revision)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        """Do not log."""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.root = tmp_path / "hub"
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        for name in ("HF_ENDPOINT", "http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub-cache"))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield server
        server.shutdown()
