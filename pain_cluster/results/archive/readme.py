"""The README of an archive, for a reader who has never used pain-cluster."""

from collections.abc import Collection

from pain_cluster.results.archive.container import CHECKSUMS, MANIFEST, ArchiveManifest

_FOLDERS = {
    "runs": "The results. Each run has its tests as Parquet, and its settings in `run.json`.",
    "logs": "Results in the log format of The Pain Axis, one JSON line a test.",
    "inputs": "The author's own vectors, adapters and materials.",
    "cache": "Vectors that the runs extracted, so that running them again uses the very same numbers.",
    "conf": "Each run's settings, in the form that its command reads.",
}


def readme(manifest: ArchiveManifest, files: Collection[str], versions: Collection[str]) -> str:
    """`files` are those in the archive, and `versions` those of pain-cluster that made its runs."""
    held = {folder: text for folder, text in _FOLDERS.items() if any(file.startswith(f"{folder}/") for file in files)}
    made_by = f" (version {' and '.join(sorted(versions))})" if versions else ""
    parts = [
        "# Results of steering experiments",
        f"These results were made with pain-cluster{made_by}, which adds a direction to a language model's activations "
        "and records what the model then does. Install it, and type the commands below in this folder.",
        _table("folder", "holds", {f"{folder}/": text for folder, text in held.items()}),
    ]
    if manifest.runs:
        runs = {
            run.folder: f"{number} | {run.experiment} | {run.tests:,} of {run.planned:,}"
            for number, run in enumerate(manifest.runs, 1)
        }
        parts.append(_table("run", "number | experiment | tests", runs))
    if manifest.notes:
        parts += ["## Before you rely on it", "\n".join(f"- {note}" for note in manifest.notes)]
    parts += ["## Check the files", _commands(f"sha256sum -c {CHECKSUMS}")]
    if manifest.report_command:
        parts += ["## Make the tables, figures and pages", "This needs no model and no GPU."]
        parts.append(_commands(manifest.report_command))
    if manifest.run_commands:
        parts += ["## Run it again"]
        if manifest.to_supply:
            parts += ["First add what the archive doesn't hold.", _table("path", "what goes there", manifest.to_supply)]
        parts += [
            _commands(*manifest.run_commands),
            "Each run is named there by its number, and its new results go in `again/`. "
            "Models on Hugging Face, and any files of The Pain Axis (arXiv:2609.16247) "
            "or the Saw Test, are downloaded at the commits that were used. Built-in materials come with pain-cluster, "
            "and are model-written. Rounding differs between machines and can change an answer that was a close call. "
            "An adapter that a run trained is trained again, and on another machine it will differ a little too.",
        ]
    return "\n\n".join([*parts, f"`{MANIFEST}` says the same for programs."]) + "\n"


def _table(first: str, others: str, rows: dict[str, str]) -> str:
    rule = "|---" * (others.count("|") + 2) + "|"
    return "\n".join([f"| {first} | {others} |", rule, *(f"| `{name}` | {text} |" for name, text in rows.items())])


def _commands(*lines: str) -> str:
    return "\n".join(["```sh", *lines, "```"])
