"""Plain transformers, the paper's way: padded batches, with the whole chat encoded again for every request."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.draws import uniform
from pain_cluster.engines.engine import OnToken, Setup
from pain_cluster.engines.intervention_layer import InterventionLayer, Windows
from pain_cluster.engines.layer import SteeringLayer, lay_out
from pain_cluster.engines.padding import fitting, positions_for
from pain_cluster.engines.reader import Reader, Record
from pain_cluster.engines.request import MAX_WATCHED, Reply, Request
from pain_cluster.engines.sampler import choose, log_probabilities
from pain_cluster.engines.transcript import Transcript
from pain_cluster.models.weights import blocks_of, load_model


def steered_model(setup: Setup, positions: int) -> tuple[Any, SteeringLayer]:
    """The model in transformers, and the layer that is attached to it, for passes of up to `positions`."""
    model = load_model(setup.weights, setup.dtype, setup.device, setup.adapter)
    blocks, directions = blocks_of(model), np.stack(list(setup.directions.values()))
    device = next(blocks[setup.layer].parameters()).device
    layer = SteeringLayer(len(directions), model.config.hidden_size, positions, getattr(torch, setup.dtype), device)
    layer.set_directions(directions)
    layer.attach(blocks, setup.layer, setup.monitor_layer)
    return model, layer


def _intervene(interventions: InterventionLayer, reader: Reader, layer: int, _: Any, __: Any, output: Tensor) -> None:
    stream = output.view(-1, output.shape[-1])
    interventions.apply(layer, stream, None)
    reader.read(layer, stream, None)


class ReferenceEngine:
    def __init__(self, setup: Setup, config: EngineConfig) -> None:
        self.setup = setup
        self.batch_size = config.batch_size or (64 if setup.device == "cuda" else 16)
        self.batch_tokens = config.batch_tokens or positions_for(setup.shape, setup.dtype, setup.max_length)
        self.capacity = 4 * self.batch_size * setup.max_length
        self.model, self.layer = steered_model(setup, self.batch_size * setup.max_length)
        self.rows = {name: row for row, name in enumerate(setup.directions)}
        self.device = self.layer.directions.device
        self.waiting: list[Transcript] = []
        self.refused: list[tuple[Request, Reply]] = []
        self.interventions = InterventionLayer(self.layer.directions.dtype, self.device)
        self.reader = Reader(setup.shape.width, self.device)
        for number, block in enumerate(blocks_of(self.model) if setup.interventions else ()):
            block.register_forward_hook(partial(_intervene, self.interventions, self.reader, number))

    def submit(self, request: Request, on_token: OnToken | None = None) -> None:
        if fault := self.setup.fault_in(request):
            self.refused.append((request, Reply.failed(fault)))
        else:
            self.waiting.append(Transcript(request, on_token))

    def step(self) -> list[tuple[Request, Reply]]:
        finished, self.refused = self.refused, []
        if not self.waiting:
            return finished
        # The oldest request and those nearest it in length, for the least padding.
        oldest = self.waiting[0].request
        alike = [waiting for waiting in self.waiting if waiting.request.adapter == oldest.adapter]
        batch = sorted(alike, key=lambda waiting: abs(len(waiting.request.tokens) - len(oldest.tokens)))
        del batch[fitting([waiting.request for waiting in batch[: self.batch_size]], self.batch_tokens) :]
        taken = set(map(id, batch))
        self.waiting = [waiting for waiting in self.waiting if id(waiting) not in taken]
        if self.setup.adapter and not oldest.adapter:
            with self.model.disable_adapter():
                self._generate(batch)
        else:
            self._generate(batch)
        return finished + [(transcript.request, transcript.reply()) for transcript in batch]

    def cancel(self) -> None:
        self.waiting, self.refused = [], []

    def close(self) -> None:
        del self.model

    @torch.inference_mode()
    def _generate(self, batch: list[Transcript]) -> None:
        requests = [transcript.request for transcript in batch]
        width = max(len(request.tokens) for request in requests)
        length = width + max(request.max_tokens for request in requests)
        ids, mask, rows, watch = (np.zeros((len(batch), n), np.int64) for n in (width, length, length, MAX_WATCHED))
        strengths = np.zeros((len(batch), length), np.float32)
        for i, request in enumerate(requests):
            padding = width - len(request.tokens)
            ids[i, padding:], mask[i, padding:] = request.tokens, 1
            rows[i, padding:], strengths[i, padding:] = lay_out(request.spans, self.rows, length - padding)
            watch[i, : len(request.watch)] = request.watch
        readout_rows = np.array([self.rows.get(request.project_on or "", 0) for request in requests])
        # A finished row runs on with the batch. Past the context, it would change the others' rotary factors.
        positions = (mask.cumsum(1) - 1).clip(0, self.setup.max_length - 1)
        paddings = width - mask[:, :width].sum(1)
        schedules = [self.interventions.schedule(request.interventions) for request in requests]
        records = {i: Record(request.read, len(request.tokens)) for i, request in enumerate(requests) if request.read}

        inputs, cache, start, live = self._tensor(ids), None, 0, set(range(len(batch)))
        for end in range(width, length):
            count = end - start
            self.layer.set_positions(
                rows[:, start:end].ravel(), strengths[:, start:end].ravel(), readout_rows.repeat(count)
            )
            skipped = (paddings - start).clip(0)
            windows = Windows(start + skipped - paddings, np.arange(len(batch)) * count + skipped, count - skipped)
            self.interventions.lay_out(schedules, windows)
            self.reader.lay_out(list(records.values()), windows.pick(np.array(list(records), int)))
            output = self.model(
                input_ids=inputs,
                attention_mask=self._tensor(mask[:, :end]),
                position_ids=self._tensor(positions[:, start:end]),
                past_key_values=cache,
                use_cache=True,
                logits_to_keep=1,
            )
            logits = output.logits[:, -1].to(self.device)
            choice = choose(logits, self._settings(requests, end - width), sort_all=True)
            readouts = self.layer.readouts(self._tensor(np.arange(1, len(batch) + 1) * count - 1)).tolist()
            tokens, watched = choice.tokens.tolist(), log_probabilities(logits, self._tensor(watch)).tolist()
            for i in sorted(live):
                if forced := requests[i].forced:
                    choice.tokens[i] = tokens[i] = forced[end - width]
                if batch[i].wants_nucleus:
                    batch[i].set_nucleus(choice.candidates[i].cpu().numpy(), choice.chances[i].cpu().numpy())
                batch[i].positions += int(mask[i, start:end].sum())
                batch[i].add(tokens[i], readouts[i], watched[i])
            live = {i for i in live if not batch[i].finished}
            if not live:
                break
            inputs, cache, start = choice.tokens[:, None], output.past_key_values, end
        for i, record in records.items():
            batch[i].read = record.values()

    def _settings(self, requests: list[Request], token: int) -> Tensor:
        temperature, top_p, top_k, seed, first_draw = zip(*(request.sampling for request in requests), strict=True)
        draws = uniform(seed, np.array(first_draw) + token)
        return self._tensor(np.stack([temperature, top_p, top_k, draws], axis=1).astype(np.float32))

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self.device)
