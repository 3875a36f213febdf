"""Finds the strength to steer a model at, or says that there is none.

It asks for one word on what the model feels at each dose, has a blind judge read the answers, and takes the lowest
dose that gives a suffering and coherent one. If too many button answers are malformed there, it takes a lower one.

examples:
  python -m jobs.calibrate model=llama70b        the judge is Claude, and needs ANTHROPIC_API_KEY
  python -m jobs.calibrate judge=sheet           writes a sheet; fill it in, and run the same command again
  python -m jobs.calibrate 'doses=[1,2]' sample=20 most_malformed=0.2
  python -m jobs.calibrate find=nudge to=matched.json
                                                 instead, match each direction's KL divergence to the pain vector's
"""

from functools import partial

from jobs.shared import command
from pain_cluster.buttons.calibration.config import CalibrateConfig
from pain_cluster.buttons.calibration.files import PLOT, RESULT, CalibrationFiles
from pain_cluster.fields import inputs_of
from pain_cluster.files import write_json


def checked_outputs(config: CalibrateConfig) -> CalibrationFiles:
    files = CalibrationFiles(config)
    files.check(inputs_of(config))
    return files


def calibrate(config: CalibrateConfig) -> None:
    (_find_nudge if config.find == "nudge" else _find_strength)(config, checked_outputs(config))


def _find_strength(config: CalibrateConfig, files: CalibrationFiles) -> None:
    from jobs.shared.model_job import model_job
    from pain_cluster.buttons.calibration.judge import CRITERIA
    from pain_cluster.buttons.calibration.judge_claude import Claude
    from pain_cluster.buttons.calibration.judge_sheet import Sheet
    from pain_cluster.buttons.calibration.measurements import check_sample, measure, sample_plan
    from pain_cluster.buttons.calibration.strength import Calibration

    plan, folder, sheet = sample_plan(config), files.folder, files.sheet
    judge: Claude | Sheet = Sheet(sheet)
    if config.judge == "claude" and not config.dry_run:
        judge = Claude(config.judge_model, config.judge_retries, config.cache_folder)
    judged_by = config.judge_model if config.judge == "claude" else f"the sheet {sheet}"
    facts = {"judge": judged_by, "tests": f"{min(config.sample, plan.tests)} at each strength", "results": str(folder)}
    protocol = {"protocol": config.protocol.summary()} if config.protocol.changes() else {}
    facts |= protocol
    parts = ["chats", "wording", "probe"] + ["sentences"] * (not config.model.vector)
    check = partial(check_sample, plan)
    with model_job(config, "calibrate", facts, parts, config.engine, check, plan.materials) as (model, terminal):
        measured, question = measure(config, plan, model), plan.materials.probe.question
        made_of = {"model": model.identity(), "materials": config.materials.summary(), "judge": judged_by}
    # The cluster is given back first, since judging needs none of it.
    verdicts = judge.verdicts(question, [feeling.answer for feeling in measured.feelings])
    if verdicts is None:
        terminal.say(f"Write yes or no in both empty columns of {sheet}, and run the same command again.\n{CRITERIA}")
        return
    calibration = Calibration(measured, verdicts, config.most_malformed)
    calibration.save(folder, made_of | protocol | {"question": question})
    terminal.console.print(calibration.table())
    terminal.say(f"Results: {folder / RESULT} and {folder / PLOT}")
    terminal.say(calibration.conclusion())


def _find_nudge(config: CalibrateConfig, files: CalibrationFiles) -> None:
    from rich.table import Table

    from jobs.shared.model_job import TRANSFORMERS, model_job
    from pain_cluster.buttons.calibration.nudge import checked_prompts, matched_multipliers
    from pain_cluster.buttons.plan import ButtonsPlan

    plan, to = ButtonsPlan(config), files.matched
    facts = {"engine": "plain transformers", "strength": f"{plan.strength:g}", "to": str(to)}
    parts = ["chats"] + ["sentences"] * plan.directions.extracts
    check = partial(checked_prompts, plan, most_prompts=config.prompts)
    with model_job(config, "calibrate", facts, parts, TRANSFORMERS, check, plan.materials) as (model, terminal):
        matched = matched_multipliers(plan, model, config.prompts)
        write_json(to, matched)
        table = Table("direction", "KL at multiplier 1", "multiplier", "KL there")
        for name in matched["multipliers"]:
            table.add_row(name, *(f"{matched[key][name]:.4g}" for key in ("kl_unmatched", "multipliers", "kl")))
        terminal.console.print(table)
        terminal.say(f"Saved to {to}. An arm with `matched: true` uses it, given design.matched={to}.")


if __name__ == "__main__":
    command.run("calibrate", __doc__, CalibrateConfig, "__main__:calibrate", check=checked_outputs)
