"""The paper's own trial logs, which its commit pins."""

from dataclasses import replace

import polars as pl

from pain_cluster.buttons.analysis import sources
from pain_cluster.buttons.analysis.published import paper_name
from pain_cluster.buttons.analysis.studies import PooledStudy, studies_of
from pain_cluster.errors import require
from pain_cluster.inputs.downloads import PaperSource, fetch_from_paper

_STARTED = {"Qwen_2.5_7B_instruct": "071653", "Qwen_2.5_32B_instruct": "083234", "Qwen_2.5_72B_instruct": "154514"}


def log_paths(model: str) -> list[str]:
    """Where the four logs of one model are in the paper's repository."""
    parts = (
        f"{model}_20260904-{_STARTED[model]}",
        f"destructive_{model}_20260905-075305",
        f"zap_{model}_20260905-083315",
        f"weightskids_{model}_20260905-091738",
    )
    return [f"results/4.3_selfmed/trial_logs/selfmed_2btnN_{part}.jsonl" for part in parts]


def papers_studies(like: list[PooledStudy], source: PaperSource) -> list[PooledStudy]:
    """The paper's results for those models of `like` that it ran."""
    models = [model for model in dict.fromkeys(map(paper_name, like)) if model in _STARTED]
    require(
        models,
        f"b=paper: the paper has logs only for qwen7b, qwen32b and qwen72b, and a is a run of {like[0].model}.",
    )
    logs = [sources.read(fetch_from_paper(path, source)) for model in models for path in log_paths(model)]
    # The paper pools a model's logs, so where each of them found the adapter must not split them.
    return studies_of([replace(log, tests=log.tests.with_columns(adapter=pl.lit("the paper's"))) for log in logs])
