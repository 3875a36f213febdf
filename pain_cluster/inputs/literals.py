"""Settings out of other people's Python scripts."""

import ast
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pain_cluster.errors import Refusal, refusing, require


def script_literals(script: Path, names: Sequence[str]) -> dict[str, Any]:
    """The values that a Python script gives those names at module level. It is parsed, and never run."""
    with refusing(f"Can't read {script} as Python", OSError, SyntaxError, ValueError):
        statements = ast.parse(script.read_bytes()).body
    expressions = {
        target.id: None if isinstance(statement, ast.AugAssign) else statement.value
        for statement in statements
        if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign)
        for target in (statement.targets if isinstance(statement, ast.Assign) else [statement.target])
        if isinstance(target, ast.Name)
    }
    values = {}
    for name in names:
        require(name in expressions, f"{script} does not define {name}.")
        try:
            values[name] = ast.literal_eval(expressions[name])  # type: ignore[arg-type]
        except (ValueError, TypeError) as error:
            raise Refusal(f"{script}: {name} is not a plain literal, and the script is never run.") from error
    return values
