"""What is left to run, in a folder that may hold part of the plan, or a smaller grid that is to grow."""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

from pain_cluster.errors import Refusal
from pain_cluster.results.folder import RunFolder
from pain_cluster.results.identity import Identity
from pain_cluster.running.plan import Plan
from pain_cluster.running.study import GrowingGroups, Study


@runtime_checkable
class GrowingPlan(Protocol):
    """For a plan whose identity has a selection."""

    def test_ids(self) -> Iterable[str]: ...


def files_made_by(plan: Plan) -> list[str]:
    """A plan may list, as `files`, what its command writes beside the results."""
    return list(getattr(plan, "files", ()))


def tests_left(plan: Plan, folder: RunFolder) -> int:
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
