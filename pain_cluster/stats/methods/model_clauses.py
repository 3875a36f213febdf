"""What a run's description says of its model, vector, adapter and software, as clauses of a methods paragraph.

People may blank out the paths in a run's settings, so the identity is believed first, and what is missing goes unsaid.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pain_cluster.inputs import pins
from pain_cluster.models.config import PAPER, TRAIN
from pain_cluster.results.identity import value_at
from pain_cluster.results.paths import last_part
from pain_cluster.stats.methods.paragraph import MethodsParagraph, either, quoted, said_once
from pain_cluster.stats.methods.references import LORA, PAIN_AXIS, TRANSFORMERS, VLLM, model_report
from pain_cluster.stats.wording import counted, listed, strength

Record = Mapping[str, Any]
BUILT_IN = "built into pain-cluster and model-written"
_BUILT_IN_SENTENCES = "built into pain-cluster, model-written and model-labelled"
FROM_PAPER = f"released with The Pain Axis {PAIN_AXIS}"
_HASH_DIGITS, _COMMIT_DIGITS = 64, 40
_ENGINES = {"vllm": ("vLLM", "vllm", VLLM), "reference": ("Transformers", "transformers", TRANSFORMERS)}


def entry(record: Any, *keys: str) -> Record:
    """A nested table, which is empty if it is missing or was blanked out."""
    found = value_at(record, keys)
    return found if isinstance(found, Mapping) else {}


def from_file(path: object, chosen: object = None) -> str:
    return f"read from the file {quoted(last_part(str(path)))}" + (f" (entry {chosen})" if chosen is not None else "")


def material_origin(materials: Record, part: str, digest: str | None = None) -> str:
    """Where a part of the materials came from, to follow "were". `digest` is its hash in the identity."""
    if digest is not None and digest == pins.SHA256.get(pins.PARTS.get(part, "")):
        return FROM_PAPER
    if materials.get(part):
        return from_file(materials[part])
    if part in materials and materials[part] is None:
        if materials.get("name") == "builtin" or part not in pins.PARTS:
            return _BUILT_IN_SENTENCES if part == "sentences" else BUILT_IN
        if materials.get("name") == "paper" and not entry(materials, "source").get("hashes"):
            return FROM_PAPER
    return "from a source that the run does not name"


@dataclass(frozen=True)
class RecordedModel:
    identity: Record  # the entry `model` of each
    settings: Record
    materials: Record

    @classmethod
    def of(cls, description: Record, *place: str) -> "RecordedModel":
        settings = entry(description, "settings", *place)
        identity = entry(description, "identity", *place, "model")
        return cls(identity, entry(settings, "model"), entry(settings, "materials"))

    def model(self, name: str, subject: str = "the model") -> Iterator[str]:
        revision, path = self.identity.get("revision", ""), self.settings.get("path")
        which = quoted(name)
        if len(revision) == _COMMIT_DIGITS:
            which = f"{path or which} {model_report(path or '') or ''}".rstrip()
            which += f" from Hugging Face, at revision {revision[:12]}"
        elif len(revision) == _HASH_DIGITS:
            called = f" called {which}" * (which not in subject)
            which = f"a local checkpoint{called} (hash of its weights and configuration: {revision[:12]})"
        elif which in subject:
            return
        dtype = self.identity.get("dtype")
        yield f"{subject} was {which}" + (f", run in {dtype}" if dtype else "")

    def adapter(self) -> Iterator[str]:
        if "adapter" not in self.identity:
            return
        digest, given = self.identity["adapter"], self.settings.get("adapter")
        if digest is None:
            yield "no adapter was applied"
            return
        how = "merged into the weights" if self.identity.get("merge_adapter") else "applied"
        opening = f"a LoRA adapter {LORA} was {how}"
        if given == PAPER and not entry(self.materials, "source").get("hashes"):
            yield f"{opening}: the one {FROM_PAPER}"
        elif given == TRAIN and (recipe := entry(self.settings, "finetune")):
            yield (
                f"{opening}, which we trained for {counted(recipe['epochs'], 'epoch')} (rank {recipe['rank']}, alpha "
                f"{recipe['alpha']}, dropout {recipe['dropout']:g}, peak learning rate {recipe['learning_rate']:g}, "
                f"batch size {recipe['pairs_a_step']}, seed {recipe['seed']}) on questions and answers that were "
                f"{material_origin(self.materials, 'pairs')}"
            )
        else:
            yield f"{opening} (hash: {digest[:12]})"

    def vector(self) -> Iterator[str]:
        digest, given = self.identity.get("vector"), self.settings.get("vector", "")
        if digest is None:
            return
        if given == PAPER and not entry(self.materials, "source").get("hashes"):
            yield f"the pain vector was the one {FROM_PAPER} for this model"
        elif given is None:
            yield (
                "the pain vector was the mean last-token activation of pain sentences minus that of control sentences, "
                "with the controls' main principal components projected out, taken from the model without any adapter "
                "at the layer where it best separated held-out sentences; the sentences were "
                f"{material_origin(self.materials, 'sentences')}"
            )
        else:
            origin = f"was {from_file(given, self.settings.get('entry'))}, and " if given not in ("", PAPER) else ""
            yield f"the steering vector, called “pain” here, {origin}had the hash {digest[:12]}"


def added_at(layers: Iterable[int], strengths: Iterable[float]) -> str:
    times = either(map(strength, sorted(set(strengths))))
    where = either(sorted(set(layers)))
    return (
        f"a direction, multiplied by a strength of {times}, to the residual stream after layer {where} (counted from 0)"
    )


def software(descriptions: Iterable[Record]) -> Iterator[str]:
    """Of runs that are pooled, and so have one engine. A run records only the machine of its last launch."""
    runs = list(descriptions)
    engine = entry(runs[0], "identity", "engine")
    name, package, reference = _ENGINES.get(engine.get("name", ""), ("", "", None))
    if not name:
        return
    facts = []
    for label, keys in (("pain-cluster", ("versions", "pain-cluster")), (name, ("versions", package))):
        if found := _values(runs, *keys):
            facts.append(f"{label} {either(found)}")
    machines = [entry(run, "hardware") for run in runs if entry(run, "hardware")]
    names = sorted({"a CPU" if each.get("device") == "cpu" else str(each.get("name")) for each in machines})
    kernels = ", with its batch-invariant kernels" * bool(engine.get("batch_invariant"))
    used = f"; the last launch used {listed(facts + names)}" if facts or names else ""
    yield f"we ran the model with pain-cluster on {name} {reference}{kernels}{used}"


def run_paragraph(description: Record, clauses: Iterable[str]) -> MethodsParagraph:
    """The methods of a run of one model. `clauses` say what was done with it."""
    recorded = RecordedModel.of(description)
    said = [*recorded.model(recorded.identity["name"]), *recorded.adapter(), *clauses, *software([description])]
    return MethodsParagraph(said_once({"run": said}, str))


def _values(runs: list[Record], table: str, key: str) -> list[str]:
    return sorted({str(value) for run in runs if (value := entry(run, table).get(key))})


def sampling(temperature: float, top_p: float, top_k: int = 0) -> str:
    """To follow "were"."""
    if temperature == 0 or top_k == 1:
        return "decoded greedily"
    return (
        f"sampled at {listed([f'temperature {temperature:g}', f'top-p {top_p:g}', *[f'top-k {top_k}'] * bool(top_k)])}"
    )
