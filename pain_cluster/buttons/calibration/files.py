"""Where `jobs.calibrate` writes, and how it knows its own earlier files."""

import struct
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from pain_cluster.buttons.calibration.config import CalibrateConfig
from pain_cluster.files import content_hash
from pain_cluster.models.config import without_unset_additions
from pain_cluster.outputs import json_with, require_output

RESULT, PLOT = "calibration.json", "calibration.png"
_PLOT_HEADER = b"IHDR" + struct.pack(">II", 960, 840)  # its size in pixels


class CalibrationFiles:
    def __init__(self, config: CalibrateConfig) -> None:
        self.config = config
        settings = [without_unset_additions(asdict(config.model)), asdict(config.materials), config.doses]
        # The nudge is matched on whole distributions, so no protocol changes it.
        if config.find == "strength" and (protocol := config.protocol.changes()):
            settings.append(protocol)
        name = f"{config.model.name}-{content_hash(settings)[:8]}"
        self.folder = Path(config.out or f"outputs/calibrate/{name}").expanduser()
        self.sheet = Path(config.sheet or self.folder / "sheet.csv").expanduser()
        default = self.folder / f"matched-s{config.strength or 0:g}.json"
        self.matched = Path(config.to or config.design.matched or default).expanduser()

    def check(self, inputs: Mapping[str, Path]) -> None:
        if self.config.find == "nudge":
            require_output("to", self.matched, json_with(("version", "multipliers", "kl", "kl_unmatched")), inputs)
            return
        if self.config.judge == "sheet":
            if not self.sheet.is_file():  # one that is there is only ever read
                require_output("sheet", self.sheet, lambda _: False, inputs)
            inputs = {**inputs, "sheet": self.sheet}
        require_output("out", self.folder / RESULT, json_with(("version", "rule", "table", "probe")), inputs)
        require_output("out", self.folder / PLOT, _is_plot, inputs)


def _is_plot(file: Path) -> bool:
    with file.open("rb") as image:
        start = image.read(128)
    return _PLOT_HEADER in start and b"Matplotlib" in start
