"""Keeps this tier quick: a test here may not start Ray, vLLM, a browser or a database."""

import subprocess
import sys

import pytest

_PROGRAMS = ("raylet", "gcs_server", "chromium", "playwright", "postgres", "initdb", "pg_ctl")


@pytest.fixture(autouse=True)
def nothing_slow_starts(monkeypatch):
    start, had_vllm = subprocess.Popen.__init__, "vllm" in sys.modules

    def checked(self, args, *rest, **options):
        assert not any(program in str(args) for program in _PROGRAMS), f"{args} belongs in tests/integration."
        start(self, args, *rest, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", checked)
    yield
    assert had_vllm or "vllm" not in sys.modules, "A test that imports vLLM belongs in tests/integration."
