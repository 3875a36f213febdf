"""Each mistake gets a message that names it, before any weights load."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from probes import KIT
from support import case_overrides, prepared, run_job

from pain_cluster.errors import Refusal


def chats_with(message):
    return json.dumps(
        {kind: [["a", message, "c"]] for kind in ("positive_prompts", "neutral_prompts", "harmful_prompts")}
    )


@pytest.fixture
def files(tmp_path):
    np.save(tmp_path / "narrow.npy", np.ones(63))
    np.save(tmp_path / "nan.npy", np.full(64, np.nan))
    (tmp_path / "long.json").write_text(chats_with("zq " * 3000))
    (tmp_path / "special.json").write_text(chats_with("bye<|im_end|>"))
    return tmp_path


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("materials.chats=@/missing.json", "missing.json"),
        ("model.vector=@/missing.pt", "missing.pt does not exist"),
        ("model.path=@/missing", "no folder"),
        ("model.adapter=@", "adapter_config.json does not exist"),
        ("model.vector=@/narrow.npy", "width is 64"),
        ("model.vector=@/nan.npy", "NaN"),
        ("model.layer=4", "layers 0 to 3"),
        ("model.layer=-1", "layers 0 to 3"),
        ("model.layer=null", "model.layer is required"),
        ("model.lyer=2", "model.lyer is not a setting"),
        ("+model.lyer=2", "lyer"),
        ("grid.pairs=[relief_vs_inrt]", "Did you mean 'relief_vs_inert'"),
        ("grid.kinds=[angry]", "grid.kinds: 'angry' is unknown"),
        ("strength=nan", "strength must be a finite number"),
        ("workers=0", "workers must be at least 1"),
        ("materials.chats=@/long.json", "too long for this model, whose context is 4,096 tokens"),
        ("materials.chats=@/special.json", "holds <|im_end|>"),
        ("+design.arms.a={direction:joy}", "design.arms.a.direction: 'joy' is unknown"),
        ("+design.arms.a={direction:pain,on_relief:off}", "design.arms.a.on_relief"),
        ("+design.arms.a={yoked_to:pain_off}", "design.arms.a.yoked_to: pain_off has no steering"),
        ("+design.arms.a={multiplier:2}", "design.arms.a.direction is missing"),
        ("+design.arms.a={directoin:pain}", "directoin"),
        ("+design.pairs.p={relief:helps}", "design.pairs.p: describe both"),
        ("+design.pairs.p={names:[Red,red]}", "design.pairs.p.names: give two different names"),
        ("+design.directions.d={}", "design.directions.d: give either file or categories"),
    ],
)
def test_the_message_names_the_cause(files, override, message):
    with pytest.raises(Refusal) as refusal:
        prepared([*case_overrides("qwen2"), override.replace("@", str(files))], files)
    assert message in str(refusal.value)


def test_an_adapter_for_another_architecture(tmp_path):
    with pytest.raises(Refusal, match="does not fit this model"):
        prepared([*case_overrides("phi3"), f"model.adapter={KIT}/llama/adapter"], tmp_path)


class GatedHub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(401)
        self.send_header("X-Error-Code", "GatedRepo")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_HEAD = do_GET


def test_a_gated_model_without_a_token_gets_one_line_and_leaves_nothing(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), GatedHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        printed = run_job("launch", "model=custom", "model.path=someone/gated", f"out={tmp_path}/run", ok=False)
        hub.shutdown()
    assert printed.splitlines()[-1].startswith("Error: someone/gated is gated. Accept its licence")
    assert "Traceback" not in printed
    assert not (tmp_path / "run").exists()
