"""From the work that is left and the machines, to the seconds and the disk of each phase."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pain_cluster.engines.config import WORKING_BYTES, EngineConfig
from pain_cluster.models.config import DTYPE_BYTES
from pain_cluster.running.estimates import assumptions as assumed
from pain_cluster.running.estimates.machines import UNKNOWN, Machines, Placement
from pain_cluster.running.estimates.positions import Positions
from pain_cluster.running.estimates.remaining import PendingTraining, Remaining, adapter_bytes
from pain_cluster.running.progress import PHASES

DOWNLOAD, EXTRACTION, FINETUNE, LOADING, TESTS = PHASES


@dataclass
class PhaseEstimate:
    seconds: float = 0.0  # NaN if it can't be known
    disk: int = 0  # bytes that it adds, on the node that gets the most
    count: int = 0  # of the phase's own unit: models, directions, steps or tests
    placements: set[Placement] = field(default_factory=set)

    def add(self, seconds: float, count: int = 1, placement: Placement | None = None, disk: int = 0) -> None:
        self.seconds += seconds
        self.count += count
        self.disk += disk
        self.placements |= {placement} if placement else set()


def estimate(work: Sequence[Remaining], machines: Machines) -> dict[str, PhaseEstimate]:
    """By phase. Phases follow one another, and so do models."""
    phases = {name: PhaseEstimate() for name in PHASES}
    for load in work:
        shape, dtype = load.shape, load.dtype
        if load.download:
            phases[DOWNLOAD].add(load.download / assumed.DOWNLOAD_RATE, disk=load.download)
        alone = machines.placement(shape, dtype, EngineConfig(), 1)
        for tokens in load.extractions:
            forward = 2 * shape.block_parameters * tokens / machines.speed(dtype).flops
            phases[EXTRACTION].add(_read_seconds(load) + forward if alone else UNKNOWN, 1, alone)
        if training := load.training:
            most = min(training.config.pairs_a_step, training.pairs, load.workers or training.pairs)
            trainers = machines.placement(shape, dtype, EngineConfig(), most)
            steps = training.config.steps(training.pairs)
            step = _step_seconds(load, training, trainers, machines) if trainers else UNKNOWN
            # A checkpoint has the adapter and the optimizer's two moments, and lies there until the adapter is whole.
            disk = 4 * adapter_bytes(shape, training.config.rank)
            phases[FINETUNE].add(_read_seconds(load) + steps * step, steps, trainers, disk)
        workers = machines.placement(shape, dtype, load.engine, load.workers)
        loading = _loading_seconds(load, machines) if workers else UNKNOWN
        tests = _test_seconds(load, workers, machines) if workers else UNKNOWN
        if workers and (layout := load.layout):
            # Each model is counted as if it had the GPUs to itself in its turn, and as if loads followed one another.
            loading *= layout.loads / layout.workers / len(layout.sizes)
            tests *= workers.workers * workers.ranks / (layout.workers * layout.gpus) if layout.gpus else 1
            tests, workers = tests / layout.busy_share, Placement(layout.workers, layout.gpus or 1)
        phases[LOADING].add(loading, 1, workers, load.weight_bytes * load.merge)
        phases[TESTS].add(tests, sum(pending.left for pending in load.tests), workers)
    return phases


def _slowest(*seconds: float) -> float:
    """Of things that happen at once. Unlike `max`, it is unknown if any of them is."""
    return float(np.max(seconds))


def _read_seconds(load: Remaining) -> float:
    """The workers of a node read the same files at once, so its disk gives them once."""
    return assumed.START_SECONDS + load.shape.parameters * assumed.STORED_BYTES / assumed.DISK_RATE


def _loading_seconds(load: Remaining, machines: Machines) -> float:
    engine = load.engine
    compiles = engine.name == "vllm" and (not machines.on_cpu if engine.compile is None else engine.compile)
    merging = load.merge * (_read_seconds(load) + load.weight_bytes / assumed.DISK_RATE)
    starting = assumed.START_SECONDS + compiles * load.shape.depth * assumed.COMPILE_SECONDS
    return merging + (1 + load.baseline) * _read_seconds(load) + starting


def _step_seconds(load: Remaining, training: PendingTraining, placement: Placement, machines: Machines) -> float:
    """A worker's layers are spread over its GPUs, which take turns, so it is as fast as one of them."""
    config, shape, speed = training.config, load.shape, machines.speed(load.dtype)
    pairs = math.ceil(config.pairs_a_step / placement.workers)
    passes = math.ceil(pairs / config.pairs_a_pass)
    checkpointing = config.checkpoints(shape.parameters, pairs, training.most_tokens)
    # The weights are frozen, so going backward costs what going forward does. Checkpointing goes forward again.
    products = 3 if checkpointing else 2
    weights = shape.block_parameters + shape.vocabulary * shape.width
    computing = products * 2 * weights * pairs * training.mean_tokens / speed.flops
    reading = products * passes * load.weight_bytes / speed.bandwidth
    host = passes * shape.depth * assumed.PASS_SECONDS * (2 if checkpointing else 1)
    spans_nodes = placement.workers > max(max(machines.gpus) // placement.ranks, 1)
    exchange = 2 * adapter_bytes(shape, config.rank) / assumed.NETWORK_RATE if spans_nodes else 0
    return _slowest(computing, reading, host) + exchange


def _test_seconds(load: Remaining, placement: Placement, machines: Machines) -> float:
    shape, speed, (workers, ranks) = load.shape, machines.speed(load.dtype), placement
    token_bytes = shape.kv_numbers(ranks) * DTYPE_BYTES[load.dtype]
    tests = operations = steps = cache_reads = longest = 0.0
    below: dict[object, float] = defaultdict(float)
    for number, (count, positions) in enumerate(load.tests):
        if positions is None:
            return UNKNOWN
        shared, own = _operations(load, positions)
        # A sweep's points run in lockstep, so the one with the most left covers the others.
        key = number if positions.texts is None else positions.texts
        below[key] = max(below[key], count * shared)
        tests, operations, longest = tests + count, operations + count * own, max(longest, positions.generated)
        steps += count * positions.generated / _tests_at_once(load, positions, ranks, machines)
        cache_reads += count * positions.generated * positions.length * token_bytes
    computing = (operations + sum(below.values())) / (workers * ranks * speed.flops)
    # Each step reads all the weights however few tests it has, and a test's tokens come one after another.
    reading = (max(steps / workers, longest) * load.weight_bytes / ranks + cache_reads / workers) / speed.bandwidth
    return _slowest(computing, reading, tests * assumed.HOST_SECONDS / workers) / (assumed.BUSY if workers > 1 else 1)


def _operations(load: Remaining, positions: Positions) -> tuple[float, float]:
    """For one test: those that the points of a sweep can share, and the others."""
    shape, engine = load.shape, load.engine
    block, output = 2 * shape.block_parameters / shape.depth, 2 * shape.vocabulary * shape.width * positions.generated
    if engine.name != "vllm" or engine.prefix_cache == "off":
        return 0, block * shape.depth * positions.uncached + output
    if not engine.shares_rows:
        return 0, assumed.OVER_FLOOR_UNSHARED * block * shape.depth * positions.above + output
    lower = min((shape.depth // 2 if load.layer is None else load.layer) + 1, shape.depth - 1)
    # The last block runs whole only on the rows that give a token.
    upper = block * ((shape.depth - 1 - lower) * positions.above + positions.generated)
    return assumed.OVER_FLOOR * block * lower * positions.below, assumed.OVER_FLOOR * upper + output


def _tests_at_once(load: Remaining, positions: Positions, ranks: int, machines: Machines) -> float:
    """As many as the KV cache holds whole, up to the engine's batch."""
    engine, hardware = load.engine, machines.hardware
    room = 2.0**31
    if hardware and not machines.on_cpu:
        room = engine.gpu_memory * hardware.memory - load.weight_bytes / ranks - WORKING_BYTES
    tokens = engine.kv_tokens or room / (load.shape.kv_numbers(ranks) * DTYPE_BYTES[load.dtype])
    batch = engine.batch_size or assumed.BATCH[engine.name]
    return max(min(batch, tokens / max(positions.length, 1)), 1)
