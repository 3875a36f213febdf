"""The work that a command still has, given its caches and its run folders. Nothing here downloads or writes."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import asdict, astuple, dataclass, field
from functools import partial
from statistics import fmean
from typing import NamedTuple

from pain_cluster.dry_run import Postponed, checking
from pain_cluster.engines.config import EngineConfig
from pain_cluster.models.config import DTYPE_BYTES, TRAIN, FinetuneConfig
from pain_cluster.models.shape import Shape
from pain_cluster.models.unpacking import merged_name, node_cache
from pain_cluster.models.weight_files import lacking
from pain_cluster.preparation.directions import PAIN, Direction, Directions
from pain_cluster.preparation.finetune import RECORD
from pain_cluster.preparation.forecast import downloads_adapter
from pain_cluster.preparation.model import Model
from pain_cluster.running.estimates import assumptions as assumed
from pain_cluster.running.estimates.positions import EstimatedPlan, Positions, tokens_in
from pain_cluster.running.layout import Layout
from pain_cluster.running.plan import ModelPlan, model_settings


class PendingModel(NamedTuple):
    plan: ModelPlan
    model: Model
    tests: int
    layout: Layout | None = None


class PendingTraining(NamedTuple):
    config: FinetuneConfig
    pairs: int
    mean_tokens: float  # of a pair
    most_tokens: int


class PendingTests(NamedTuple):
    left: int
    positions: Positions | None


@dataclass
class Remaining:
    """For one loading of a model into workers."""

    shape: Shape
    dtype: str
    engine: EngineConfig
    workers: int | None = None
    layout: Layout | None = None  # if the workers hold other models too
    layer: int | None = None  # the steering layer, if it is known yet
    download: int = 0  # bytes on each node
    extractions: list[float] = field(default_factory=list)  # tokens, for each time that extraction loads the model
    training: PendingTraining | None = None
    merge: bool = False
    baseline: bool = False  # whether the start-up check's numbers take a loading of their own
    tests: list[PendingTests] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)  # what had to be assumed of the caches

    @property
    def weight_bytes(self) -> int:
        return self.shape.parameters * DTYPE_BYTES[self.dtype]


def adapter_bytes(shape: Shape, rank: int) -> int:
    """In float32."""
    targets = shape.family.lora_targets
    return 4 * rank * sum(sum(sizes) for name, sizes in shape.projections.items() if name.endswith(targets))


def remaining_work(pending: Sequence[PendingModel], device: str, only_here: bool) -> list[Remaining]:
    """This machine's copies of weights count if it is the only node.

    It raises `Postponed` for a model whose dimensions aren't known yet.
    """
    loads: dict[Hashable, Remaining] = {}
    counted: set[str] = set()

    def first(*work: object) -> bool:
        """What several plans need is done for the first, and cached for the others."""
        new = repr(work) not in counted
        counted.add(repr(work))
        return new

    with checking(dry_run=True):
        for plan, original, tests, layout in pending:
            # A model keeps what it has once worked out, and its fine-tune mustn't be fixed before its layer is known.
            config, model = plan.config, copy(original)
            key = repr(model_settings(asdict(config.model))), astuple(config.engine), config.workers
            if tests and key not in loads:
                engine = layout.engines.get(config.model.name, config.engine) if layout else config.engine
                loads[key] = Remaining(model.shape, config.model.dtype_on(device), engine, config.workers, layout)
                _add_downloads(loads[key], model, only_here, first)
            if tests:
                _add_preparation(loads[key], plan, model, only_here, first)
                positions = plan.positions() if isinstance(plan, EstimatedPlan) else None
                loads[key].tests.append(PendingTests(tests, positions))
    return list(loads.values())


def _add_downloads(load: Remaining, model: Model, only_here: bool, first: Callable[..., bool]) -> None:
    settings = model.config
    if not model.weights_folder and first("weights", settings.path, settings.revision):
        if not only_here:
            load.caveats.append("no node has the weights yet")
        if not only_here or not _found(lambda: not lacking(model.source.small_files())):
            load.download += load.shape.parameters * assumed.STORED_BYTES
    if downloads_adapter(settings, model.materials.config) and first("adapter", settings.paper_name):
        load.download += adapter_bytes(load.shape, FinetuneConfig().rank)


def _add_preparation(
    load: Remaining, plan: ModelPlan, model: Model, only_here: bool, first: Callable[..., bool]
) -> None:
    settings, materials = model.config, model.materials.config
    load.layer = settings.layer
    with suppress(Postponed):
        load.layer = model.layer_if_known
    # A folder's entries in the cache go by a hash of all its weights, which is too slow to take for an estimate.
    legible = model.weights_folder is None or "source" in vars(model)
    if not legible and model.cache.exists():
        load.caveats.append("nothing is cached for a model in a folder")

    def cached(look: Callable[[], bool]) -> bool:
        return legible and _found(look)

    weights = settings.path, settings.revision, load.dtype
    for name, (texts, look) in _directions(plan, model).items():
        if first("direction", weights, materials, name) and not cached(look):
            load.extractions.append(_tokens(texts))
    tuned = weights, settings.adapter, settings.finetune.recipe(), materials.name, materials.pairs
    if settings.adapter == TRAIN and first("training", tuned) and not cached(partial(_is_trained, model)):
        load.training = _training(model)
    if settings.merge_adapter and first("merging", tuned):
        load.merge = not (only_here and not load.training and cached(partial(_is_merged, model)))
    if first("baseline", tuned, load.layer, settings.merge_adapter):
        # Extraction and training leave these numbers while they have the model loaded, unless it is then merged.
        if settings.adapter == TRAIN or model.extracts_vector:
            load.baseline = load.merge
        else:
            load.baseline = (settings.merge_adapter or not load.extractions) and not cached(model.has_expected)


def _found(look: Callable[[], bool]) -> bool:
    """What can't be looked for without a download is taken to be missing."""
    with suppress(Postponed):
        return look()
    return False


def _directions(plan: ModelPlan, model: Model) -> dict[str, tuple[Callable[[], list[str]], Callable[[], bool]]]:
    """Those that are extracted, by their settings. Each has a way to its texts, and to whether it is cached."""

    def of(source: Direction) -> tuple[Callable[[], list[str]], Callable[[], bool]]:
        return lambda: source.contrast(model).texts, lambda: model.has_extracted(source.contrast(model), source.layer)

    directions = getattr(plan, "directions", None)
    named = directions.named.values() if isinstance(directions, Directions) else ()
    own = {PAIN: (model.vector_texts, model.has_vector)} if model.extracts_vector else {}
    return own | {source.origin(): of(source) for source in named if source.categories}


def _tokens(texts: Callable[[], list[str]]) -> float:
    with suppress(Postponed):
        return sum(map(tokens_in, texts()))
    return assumed.PAPER_SENTENCE_TOKENS


def _is_trained(model: Model) -> bool:
    return (model.finetune.folder_in(model.cache) / RECORD).exists()


def _is_merged(model: Model) -> bool:
    """A trained adapter isn't read just for its hash, so any merged copy is taken to be its own."""
    name = merged_name(model.source, model.given_adapter, model.dtype) if model.given_adapter else "*"
    return any((node_cache() / "merged").glob(f"{name}/config.json"))


def _training(model: Model) -> PendingTraining:
    config, lengths = model.config.finetune, [float(assumed.PAPER_PAIR_TOKENS)] * assumed.PAPER_PAIRS
    with suppress(Postponed):
        lengths = [tokens_in("".join(pair)) + 3 * assumed.TEMPLATE_TOKENS for pair in model.materials.pairs]
    lengths = [min(length, config.max_tokens) for length in lengths]
    return PendingTraining(config, len(lengths), fmean(lengths), round(max(lengths)))
