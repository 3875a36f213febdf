"""What is left to run, in a folder that may hold part of the plan, or a smaller grid that is to grow."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Protocol, runtime_checkable

from pain_cluster.errors import Refusal
from pain_cluster.results.folder import RunFolder
from pain_cluster.results.identity import Identity
from pain_cluster.running.plan import RunPlan, model_settings
from pain_cluster.running.settings import model_at
from pain_cluster.running.study import GrowingGroups, Study


@runtime_checkable
class GrowingPlan(Protocol):
    """For a plan whose identity has a selection."""

    def test_ids(self) -> Iterable[str]: ...


def files_made_by(plan: RunPlan) -> list[str]:
    """A plan may list, as `result_files`, what its command writes beside the results."""
    return list(getattr(plan, "result_files", ()))


def places_to_grow(plans: Sequence[RunPlan], places: Sequence[str]) -> list[str]:
    """A sweep's folders in `out` are named after their grid. A point without one takes that of its smaller grid."""
    chosen = list(places)
    for i, plan in enumerate(plans):
        out, place = plan.config.out, places[i]
        if out and place != out and "://" not in out and not Path(place).expanduser().exists():
            found = [file.parent for file in sorted(Path(out).expanduser().glob("*/run.json"))]
            taken = {Path(other).expanduser() for other in chosen}
            sizes = {str(path): _tests_to_keep(plan, RunFolder(path)) for path in found if path not in taken}
            if any(sizes.values()):
                chosen[i] = max(sizes, key=sizes.__getitem__)
    return chosen


def _tests_to_keep(plan: RunPlan, folder: RunFolder) -> int:
    """0 unless the folder could grow into the plan."""
    with suppress(Refusal):
        description = folder.description()
        alike = all(
            model_settings(stored) == model_settings(json.loads(json.dumps(asdict(config.model))))
            for place, config in plan.config.by_model().items()
            if (stored := model_at(place, description["settings"]))  # A run can grow by a model.
        )
        same = not Identity.of(plan.identity).conflicts(description["identity"], whole=False)
        if alike and same and isinstance(plan, GrowingPlan) and (ids := folder.saved().ids) <= set(plan.test_ids()):
            return len(ids)
    return 0


def tests_left(plan: RunPlan, folder: RunFolder) -> int:
    """Refuses a plan that leaves out tests of the folder, unless that is a whole run with all of the plan in it."""
    saved = folder.saved()
    if not saved.files and not folder.description_file.exists():
        folder.require_free(files_made_by(plan))
    if not isinstance(plan, GrowingPlan) or not saved.tests:
        return plan.tests - saved.tests
    wanted = set(plan.test_ids())
    left, dropped = wanted - saved.ids, saved.ids - wanted
    description = folder.description() if folder.description_file.exists() else None
    if dropped and (left or not saved.results or not description):
        identity = Identity.of(plan.identity)
        changes = identity.choices_changed(description["identity"]) if description else []
        raise Refusal(
            f"{folder.path} holds {len(dropped):,} tests that these settings leave out, such as {min(dropped)}"
            f"{': ' + identity.explained(changes) if changes else '.'} "
            "A run can grow but not shrink, so keep its tests in the grid, or choose another out=."
        )
    return len(left)


def work_left(study: Study, folder: RunFolder) -> tuple[Study, set[str]]:
    """The study less its saved tests, and the groups that have nothing left."""
    saved = folder.saved()
    if foreign := saved.groups - {group for groups in study.groups() for group in groups}:
        file = saved.file_of[min(foreign)]
        raise Refusal(f"{file} is not of this run, which has no {min(foreign)}. Move that file out of the folder.")
    if not isinstance(study, GrowingGroups) or not saved.tests:
        return study, set(saved.groups)
    rest = study.without(saved.ids)
    return rest, {group for group in saved.groups if not rest.cost(group).tests}
