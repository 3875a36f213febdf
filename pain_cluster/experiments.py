"""How shared code finds what experiments supply, without naming any of them."""

from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Literal


@cache
def supplied(module: Literal["site_pages", "shared_settings", "version_1_checks"]) -> dict[str, ModuleType]:
    """That module of each experiment whose folder has one, by the folder's name. See docs/architecture.md."""
    folders = sorted(file.parent.name for file in Path(__file__).parent.glob(f"*/{module}.py"))
    return {name: import_module(f"pain_cluster.{name}.{module}") for name in folders}
