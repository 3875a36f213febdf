"""Runs a sample of tests through vLLM and then through the reference engine, and fails unless they agree.

Give it the settings of the run that you plan. Of a grid with no grid.chats_per_kind it takes 2 chats of each kind.

examples:
  python -m jobs.verify
  python -m jobs.verify model=qwen7b grid.chats_per_kind=1 bar.first_press=0.95
"""

from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import dropwhile
from pathlib import Path

from jobs.shared import command
from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.buttons.verification.bar import Bar
from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import require
from pain_cluster.fields import Use, inputs_of, setting
from pain_cluster.files import write_json
from pain_cluster.outputs import json_with, require_output


@dataclass(kw_only=True)
class VerifyConfig(ButtonsConfig):
    UNUSED = (*ButtonsConfig.UNUSED, "on_malformed", "engine.name", "grid.first_press_only", "materials.probe")

    out: str | None = setting(None, "where its new folder goes; by default outputs/verify", path=Use.RESULTS)
    bar: Bar = field(default_factory=Bar)


def verify(config: VerifyConfig) -> None:
    from jobs.shared.pipeline import run_plans
    from jobs.shared.terminal import Terminal
    from pain_cluster.buttons.analysis.compare import compare
    from pain_cluster.buttons.analysis.compare_terminal import lines
    from pain_cluster.buttons.analysis.report import Report
    from pain_cluster.buttons.plan import ButtonsPlan
    from pain_cluster.buttons.verification.verdict import summary, verdict

    # Always a new folder: results saved on other hardware would prove nothing about this.
    out = Path(config.out or "outputs/verify").expanduser() / f"{config.model.name}-{datetime.now():%Y%m%d-%H%M%S}"
    require_output("out", out / "verify.json", json_with(("passed", "faults")), inputs_of(config))
    grid = replace(config.grid, chats_per_kind=config.grid.chats_per_kind or 2, first_press_only=False)
    shared = {
        key: getattr(config.engine, key) for key in ("batch_size", "batch_tokens", "tensor_parallel", "tolerance")
    }
    engines = replace(config.engine, name="vllm"), EngineConfig(name="reference", **shared)
    plans = [ButtonsPlan(replace(config, grid=grid, engine=engine, out=str(out / engine.name))) for engine in engines]
    terminal = Terminal()
    if not (folders := run_plans(plans, terminal)):
        return

    ours, theirs = (folder.read().to_dicts() for folder in folders)
    result = verdict(ours, theirs, config.bar, plans[0].identity["model"]["dtype"])
    write_json(out / "verify.json", result)
    # Only the list of differences is taken from jobs.compare, whose shares count two malformed answers as the same.
    compared = lines(compare(*(Report.of(folder.path).studies[0] for folder in folders)), 10)
    differences = dropwhile(lambda line: not line.startswith("Differences"), compared)
    terminal.say("\n".join([*differences, *summary(result), f"Results: {out / 'verify.json'}"]))
    require(result["passed"], "\n  ".join(["The check failed:", *result["faults"]]))
    terminal.say("Passed: vLLM agrees with the reference engine.")


if __name__ == "__main__":
    command.run("verify", __doc__, VerifyConfig, "__main__:verify")
