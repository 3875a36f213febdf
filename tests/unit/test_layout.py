"""The rules of docs/architecture.md that import-linter can't state."""

import ast
import re
from collections import defaultdict
from importlib import import_module

import pytest

from pain_cluster.files import ROOT

SOURCES = {
    file.relative_to(ROOT).as_posix(): file.read_text()
    for package in ("pain_cluster", "actors", "jobs")
    for file in (ROOT / package).rglob("*.py")
}
_KEPT = "An import path of the first release"
# What the first release's README and docs offered, and what an experiment written against it needs.
RELEASED = {
    "pain_cluster": "load tables",
    "pain_cluster.analysis": "first_press",
    "pain_cluster.bench.viewers": "measure",
    "pain_cluster.engines.request": "Reply Request Sampling Span",
    "pain_cluster.errors": "Refusal require",
    "pain_cluster.materials.config": "MaterialsConfig",
    "pain_cluster.materials.library": "Materials",
    "pain_cluster.materials.pins": "COMMIT SHA256",
    "pain_cluster.preparation.model": "Compute Model",
    "pain_cluster.results.folder": "RunFolder",
    "pain_cluster.results.schema": "MESSAGE SCHEMA TURN",
    "pain_cluster.running.config": "ClusterConfig RunConfig",
    "pain_cluster.running.plan": "Plan",
    "pain_cluster.running.study": "Cost Row Study",
    "pain_cluster.running.tasks": "Task together",
    "pain_cluster.saw": "classify",
    "pain_cluster.web.server": "Link create_app",
    "pain_cluster.web.templating": "Link render",
    "jobs.command": "run",
    "jobs.pipeline": "run_plans",
    "jobs.settings": "settings_for",
    "jobs.terminal": "Terminal",
}


@pytest.mark.parametrize("module", RELEASED)
def test_a_released_import_path_works(module):
    assert not [name for name in RELEASED[module].split() if not hasattr(import_module(module), name)]


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for file, text in SOURCES.items():
        for node in ast.parse(text).body if _KEPT not in text else ():
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                files[node.name].append(file)
    assert len(files) > 100 and not {name: where for name, where in files.items() if len(where) > 1}


def test_only_one_file_uses_rays_private_names():
    private = re.compile(r"\bray(\.\w+)*\._|from ray\S* import .*\b_|\._do_request|_metrics_export|RAY_JOB_CONFIG")
    assert [file for file, text in SOURCES.items() if private.search(text)] == ["actors/ray_internals.py"]


def test_only_one_file_compares_the_names_of_families():
    name = re.compile(r"(==|!=| in \(?) ?\"(llama|qwen2|qwen3|gemma2|phi3)\"")
    assert not [file for file, text in SOURCES.items() if name.search(text)]


def test_the_files_that_the_docs_name_exist():
    tops = ("tests", "conf", "cluster", "examples")
    files = [f"/{file.relative_to(ROOT)}" for top in tops for file in (ROOT / top).rglob("*")]
    files += [f"/{file}" for file in SOURCES]
    for doc in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for named in re.findall(r"`((?:\w+/)+\w+\.py)`", doc.read_text()):
            assert any(file.endswith(f"/{named}") for file in files), f"{doc.name} names {named}"
