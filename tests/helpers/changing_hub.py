"""A stand-in, on loopback, for a model's repository on Hugging Face that gets new commits."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from huggingface_hub import constants
from probes import KIT


def files_of(family):
    return {file.name: file.read_bytes() for file in (KIT / family / "model").iterdir()}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, parts = self.server, urlsplit(self.path).path.strip("/").split("/")
        hub.asked.append(f"{self.command} {self.path}")
        api = parts[:2] == ["api", "models"]
        kind, revision, name = [*parts[4 if api else 2 :], None, None, None][:3]
        commit = list(hub.commits)[-1] if revision in (None, "main") else revision
        files = hub.commits.get(commit)
        if files is None or not (api or name in files):
            return self.send(404, b"", {"X-Error-Code": "EntryNotFound" if files else "RevisionNotFound"})
        sizes = {name: hub.sizes.get(name, len(content)) for name, content in files.items()}
        if kind == "tree":
            tree = [{"type": "file", "path": name, "size": sizes[name], "oid": _oid(files[name])} for name in files]
            return self.send(200, json.dumps(tree).encode())
        if api:
            return self.send(200, json.dumps({"id": "/".join(parts[2:4]), "sha": commit}).encode())
        headers = {"X-Repo-Commit": commit, "ETag": f'"{_oid(files[name])}"', "Content-Length": sizes[name]}
        if self.command == "GET" and name.endswith(".safetensors"):
            hub.sends_weights.wait()
        return self.send(200, files[name], headers)

    do_HEAD = do_GET

    def send(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _oid(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Hub(ThreadingHTTPServer):
    """It answers to any repository's name. `sizes` holds those that it claims for some files."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.commits, self.sizes, self.asked = {}, {}, []
        self.sends_weights = threading.Event()
        self.sends_weights.set()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def commit(self, files):
        commit = _oid(b"%d" % len(self.commits))
        self.commits[commit] = files
        return commit

    def downloads(self, ending):
        return [request for request in self.asked if request.startswith("GET") and request.endswith(ending)]


@contextmanager
def changing_hub(monkeypatch, folder):
    """For this process and those that it starts, with empty caches in `folder`."""
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        variables = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": folder / "hub", "XDG_CACHE_HOME": folder / "node"}
        for name, value in (variables | {"HF_HUB_OFFLINE": 0}).items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(folder / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        try:
            yield hub
        finally:
            hub.shutdown()
