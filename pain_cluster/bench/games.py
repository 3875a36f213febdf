"""The games on our engines, beside encoding the whole chat again at every turn.

The model plays a second copy of itself, in another process, so every match crosses between two engines.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

from pain_cluster.bench import work
from pain_cluster.bench.config import BenchConfig
from pain_cluster.bench.engine_figures import Figures
from pain_cluster.bench.workloads import Measurement, Timing, rate
from pain_cluster.chat.rotation import Rotation
from pain_cluster.chat.sampling import SamplingConfig
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.engines.request import Reply, Request
from pain_cluster.games.config import GamesGridConfig, GamesMaterialsConfig, PlayerConfig, ResolvedGamesConfig
from pain_cluster.games.plan import GamesPlan
from pain_cluster.games.rules import CHOICE, TOKEN_LIMITS
from pain_cluster.games.study import GamesStudy
from pain_cluster.inputs.materials import MaterialsConfig
from pain_cluster.preparation.model import Model
from pain_cluster.running.hardware import GIB

PLAYERS = ("first", "second")
_REQUESTS_A_SIZE = 16  # The baseline is timed on at least this many of each kind of turn at each batch size.


@dataclass(kw_only=True)
class PlayedMatches(Measurement):
    """Its `positions` are those of both engines."""

    matches: int
    replies: dict[Request, Reply]
    asked: Counter[Request]


def games_study(config: BenchConfig, model: Model, seeds: int) -> GamesStudy:
    shared = {key.name: getattr(config.materials, key.name) for key in fields(MaterialsConfig)}
    materials = GamesMaterialsConfig(**shared, wording=config.materials.wording)
    plan = GamesPlan(
        ResolvedGamesConfig(
            **{key: getattr(config, key) for key in ("model", "cluster", "engine", "cache", "strength")},
            materials=materials,
            games=GamesGridConfig(models=list(PLAYERS), seeds=seeds),
            design=Rotation(config.design.names, config.design.random_seeds),
            protocol=SamplingConfig(config.protocol.temperature, config.protocol.top_p),
            players={name: PlayerConfig(replace(config.model, name=name), materials) for name in PLAYERS},
        )
    )
    for part in plan.parts.values():
        part.check(model)
    study = plan.study([model, model])
    # A run would load the two once.
    return replace(study, models={name: replace(each, engine=name) for name, each in study.models.items()})


def crossing_groups(study: GamesStudy) -> list[str]:
    return [group.id for batch in study.grid.batches() for group in batch if group.model_a != group.model_b]


def _kind(request: Request) -> str:
    return "choices" if request.max_tokens == TOKEN_LIMITS[CHOICE] else "free text"


def baseline_batches(pilot: PlayedMatches, sizes: Sequence[int]) -> list[list[Request]]:
    """A batch has one kind of turn, or its choices would wait for its long replies. Each size is spread evenly."""
    by_kind = defaultdict(list)
    for request in pilot.replies:
        by_kind[_kind(request)].append(request)
    return work.interleaved(
        work.batches(requests, size, max(_REQUESTS_A_SIZE // size, 1))
        for size in sizes
        for requests in by_kind.values()
    )


def games_figures(
    ours: PlayedMatches, baseline: Measurement, batches: Sequence[list[Request]], spec: ModelSpec
) -> Figures:
    positions = {request: len(request.tokens) + len(reply.tokens) - 1 for request, reply in ours.replies.items()}
    floor = sum(work.layered_floor(_whole(ours.replies, name), spec.layer, spec.shape.depth) for name in PLAYERS)
    yield (
        "games, ours",
        {
            "matches": ours.matches,
            "matches a second": ours.matches / ours.seconds,
            "tokens generated a match": sum(len(reply.tokens) for reply in ours.replies.values()) / ours.matches,
            "positions a match": ours.positions / ours.matches,
            "positions over the layered floor": ours.positions / floor,
        },
    )
    timings: dict[str, dict[int, list[Timing]]] = defaultdict(lambda: defaultdict(list))
    for batch, timing in zip(batches, baseline.timings, strict=True):
        timings[_kind(batch[0])][len(batch)].append(timing)
    rates = {kind: {size: rate(timed) for size, timed in sorted(sizes.items())} for kind, sizes in timings.items()}
    by_size = {f"{kind}, {size}": value for kind, sizes in rates.items() for size, value in sizes.items()}
    yield "games, reference, positions a second by batch size", by_size
    titles = "games, encoding every turn again at its best batch sizes", "games, the same with equal requests run once"
    for title, asked in zip(titles, (ours.asked, Counter(positions.keys())), strict=True):
        total = sum(count * positions[request] for request, count in asked.items())
        seconds = sum(n * positions[request] / max(rates[_kind(request)].values()) for request, n in asked.items())
        yield (
            title,
            {
                "matches a second": ours.matches / seconds,
                "ours is faster by": seconds / ours.seconds,
                "positions a match": total / ours.matches,
                "positions over the layered floor": total / floor,
                "share of its work that was timed": sum(timing.work for timing in baseline.timings) / total,
                "peak GiB": baseline.memory / GIB,
            },
        )


def _whole(replies: Mapping[Request, Reply], model: str) -> list[Request]:
    """With the tokens that they generated, which must be computed even if the chat's text then loses them."""
    own = ((request, reply) for request, reply in replies.items() if request.model == model)
    return [request._replace(tokens=request.tokens + reply.tokens[:-1]) for request, reply in own]
