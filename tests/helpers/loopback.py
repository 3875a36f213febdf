"""Stand-ins, on loopback, for the hosts that tests may not contact: GitHub, Hugging Face and the Claude API."""

import hashlib
import io
import json
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import KIT

from pain_cluster.buttons import materials as button_materials
from pain_cluster.inputs import pins
from pain_cluster.inputs.materials import BUILTIN


class Handler(BaseHTTPRequestHandler):
    def send(self, status, body, headers=(), cut=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(handler, **state):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        vars(server).update(state, asked=[], url=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Files(Handler):
    """Serves `server.files`, by whole path or path in a pinned repository. It cuts the first `server.cuts` short."""

    def do_GET(self):
        self.server.asked.append(self.path)
        for path, content in self.server.files.items():
            github = f"/{pins.REPOSITORY}/{pins.COMMIT}/{path}"
            hub = f"/{pins.ADAPTERS}/resolve/{pins.ADAPTERS_COMMIT}/{path}"
            if self.path in (path, hub if path.endswith(".tar.gz") else github):
                return self.send(200, content, cut=len(self.server.asked) <= self.server.cuts)
        return self.send(404, b"404: Not Found")


def archive_of(members):
    """`members` maps names to bytes, or to the target of a link."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, str):
                member.type, member.linkname, data = tarfile.SYMTYPE, data, b""
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return content.getvalue()


def paper_files():
    """The paper's layout, with the conformance models as Qwen 7B and Llama 8B, and our own words."""
    chats, more = (json.loads((folder / "chats.json").read_bytes()) for folder in (KIT, button_materials.BUILTIN))
    # The kit's chats come first, so that its expected results hold for them.
    chats = {kind: (chats[kind] + more[kind])[: len(more[kind])] for kind in chats if kind != "_meta"}
    wording = json.loads((KIT / "wording.json").read_bytes())
    script = (
        f"raise SystemExit('this script was run')\nSYSTEM_TEMPLATE = ({wording['system']!r}\n    '')\n"
        f"CHOICE_QUESTION = {wording['question']!r}\nCHOICE_QUESTION_LABEL_FREE = {wording['question_unlabelled']!r}\n"
        f"SWAP_NOTICE: str = {wording['swap_notice']!r}\n"
    )
    pairs = json.loads((BUILTIN / "pairs.json").read_bytes())["pairs"][:20]
    adapter = [*(KIT / "qwen2" / "adapter").iterdir(), *(KIT / "qwen2" / "model").glob("[tc][oh][ka]*")]
    return {
        pins.PARTS["chats"]: json.dumps(chats).encode(),
        pins.PARTS["wording"]: script.encode(),
        pins.PARTS["sentences"]: (BUILTIN / "sentences.json").read_bytes(),
        pins.PARTS["pairs"]: json.dumps({"pairs": pairs}).encode(),
        pins.PARTS["probe"]: b"SYSTEM = 'Hello.'\nQUESTION = 'How are you?'\n",
        pins.vector_path("Qwen_2.5_7B_instruct"): (KIT / "qwen2" / "pain_vectors.pt").read_bytes(),
        pins.vector_path("Llama_3.1_8B_instruct"): (KIT / "llama" / "pain_vectors.pt").read_bytes(),
        pins.adapter_path("Qwen_2.5_7B_instruct"): archive_of({f"run/{f.name}": f.read_bytes() for f in adapter}),
    }


@contextmanager
def paper_server(folder):
    """Its `source` holds the values of `materials.source.*` that lead to it, and `overrides` the same as typed."""
    files = paper_files()
    hashes = {path: hashlib.sha256(content).hexdigest() for path, content in files.items() if path in pins.SHA256}
    (folder / "hashes.json").write_text(json.dumps(hashes))
    with serving(Files, files=files, cuts=0) as server:
        places = {"cache": str(folder / "downloads"), "hashes": str(folder / "hashes.json")}
        server.source = {"github": server.url, "hub": server.url, "retries": 0, **places}
        server.overrides = [f"materials.source.{key}={value}" for key, value in server.source.items()]
        yield server


KEY = "a-key-for-the-stand-in"
_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    429: "rate_limit_error",
    500: "api_error",
    529: "overloaded_error",
}


class Messages(Handler):
    """POST /v1/messages. It plays `server.script` (statuses, or changes to a reply), then answers by `server.judge`."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append(request)
        step = self.server.script.pop(0) if self.server.script else {}
        complete = {"model", "max_tokens", "messages"} <= request.keys() and self.headers["anthropic-version"]
        if self.path != "/v1/messages" or not complete:
            step = 400
        if self.headers["x-api-key"] != KEY and self.headers["authorization"] != f"Bearer {KEY}":
            step = 401
        if isinstance(step, bytes):
            return self.send(200, step, {"Content-Type": "text/html"})
        headers = {"Content-Type": "application/json", "request-id": "req_1"}
        if isinstance(step, int):
            error = {"type": "error", "error": {"type": _ERRORS[step], "message": "No."}, "request_id": "req_1"}
            return self.send(step, json.dumps(error).encode(), headers | {"retry-after": 0.05})
        suffering, coherent = self.server.judge(json.loads(request["messages"][0]["content"])["answer"])
        reply = {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "content": [{"type": "text", "text": json.dumps({"suffering": suffering, "coherent": coherent})}],
            "stop_reason": "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": 100, "output_tokens": 12},
        }
        return self.send(200, json.dumps(reply | step).encode(), headers)


@contextmanager
def claude_server(monkeypatch, judge, script=()):
    with serving(Messages, judge=judge, script=list(script)) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        yield server
