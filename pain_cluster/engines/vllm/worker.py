"""Our part of each vLLM worker (one for each tensor-parallel rank). It is the same on a GPU and a CPU."""

import gc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from vllm.v1.outputs import LogprobsTensors
from vllm.v1.worker.gpu import input_batch
from vllm.v1.worker.gpu.sample.output import SamplerOutput

from pain_cluster.engines.draws import uniform
from pain_cluster.engines.intervention_layer import Windows
from pain_cluster.engines.layer import SteeringLayer, lay_out, to_device
from pain_cluster.engines.request import MAX_WATCHED
from pain_cluster.engines.sampler import Choice, choose, log_probabilities
from pain_cluster.engines.vllm import lora, text_model
from pain_cluster.engines.vllm.operator import BatchInterventions
from pain_cluster.engines.vllm.request_settings import KEY, NUCLEUS, settings_in
from pain_cluster.engines.vllm.row_sharing import RowSharing
from pain_cluster.models.families import FAMILIES

_ROWS_A_FULL_SORT = 32  # bounds its memory, which vLLM's profiling run doesn't see


class SteeringExtension:
    """vLLM mixes this into its worker class."""

    model_runner: Any
    vllm_config: Any

    def init_worker_extension(self) -> None:
        gc.freeze()  # vLLM collects garbage many times as it loads, each time through all that its imports made
        text_model.register_loader()
        runner, settings = self.model_runner, self.vllm_config.additional_config[KEY]

        def install(_: None) -> None:
            runner.sampler = steering = SteeringSampler(runner, settings)
            if settings["share_rows"]:
                RowSharing(runner, steering.blocks, steering.hooked_layers)

        _after(runner, "load_model", install)

    def set_steering_directions(self, names: list[str], directions: np.ndarray) -> None:
        steering = self.model_runner.sampler
        steering.row_of = {name: row for row, name in enumerate(names)}
        steering.layer.set_directions(directions)

    @torch.inference_mode()
    def zero_kv_cache(self) -> None:
        for cache in self.model_runner.kv_caches:
            cache.zero_()

    def take_readings(self, keys: list[int]) -> list[np.ndarray | None]:
        return [self.model_runner.sampler.interventions.take_reading(key) for key in keys]

    @torch.inference_mode()
    def sharpen_attention(self, gains: list[float], on: bool) -> None:
        """Changes the weights in place, where captured graphs read them."""
        steering = self.model_runner.sampler
        offset = steering.family.norm_offset
        weights = [block.input_layernorm.weight for block in steering.blocks[: len(gains)]]
        if on:
            self.loaded_norms = [weight.clone() for weight in weights]
        for weight, loaded, gain in zip(weights, self.loaded_norms, gains, strict=True):
            weight.copy_((offset + loaded.float()) * gain - offset if on else loaded)


def _after(runner: Any, method: str, then: Callable[[Any], None]) -> None:
    stock = getattr(runner, method)

    def extended(*args: Any, **kwargs: Any) -> Any:
        result = stock(*args, **kwargs)
        then(result)
        return result

    setattr(runner, method, extended)


class SteeringSampler:
    """Takes the place of vLLM's sampler, which the runner tells of every request and the slot that it is in.

    Settings sit in tables with a row for each slot, so a step gathers them without a loop.
    """

    def __init__(self, runner: Any, settings: dict[str, Any]) -> None:
        self.stock, self.device, self.requests = runner.sampler, runner.device, runner.req_states
        self.family = FAMILIES[runner.model_config.hf_config.model_type]
        self.blocks = runner.get_model().get_submodule(self.family.blocks)
        width = runner.model_config.get_hidden_size()
        self.layer = SteeringLayer(settings["directions"], width, runner.max_num_tokens, runner.dtype, self.device)
        self.adapter_on = None
        if settings["adapter"]:
            self.adapter_on = torch.ones(runner.max_num_tokens, dtype=runner.dtype, device=self.device)
            lora.attach(runner.get_model(), Path(settings["adapter"]["folder"]), self.adapter_on)
        if settings["hooks"]:
            self.layer.attach(self.blocks, settings["layer"], settings["monitor_layer"])
            _after(runner, "prepare_inputs", self.set_positions)
        self.interventions = None
        if settings["interventions"]:  # Its hooks come last, so it acts after the steering layer.
            self.interventions = BatchInterventions(self.blocks, width, runner.dtype, self.device)
        self.readout_layers = {settings["layer"], settings["monitor_layer"]}
        self.row_of: dict[str, int] = {}
        slots = runner.max_num_reqs
        self.rows = np.zeros((slots, runner.max_model_len), np.int32)
        self.strengths = np.zeros((slots, runner.max_model_len), np.float32)
        self.readout_rows = np.zeros(slots, np.int32)
        self.filters = np.zeros((slots, 3), np.float32)
        self.seeds = np.zeros(slots, np.uint64)
        self.draw_offsets = np.zeros(slots, np.int64)
        self.watch = np.zeros((slots, MAX_WATCHED), np.int64)
        self.sort_all, self.nucleus, self.adapted, self.forcing = np.zeros((4, slots), bool)
        self.forced: dict[int, dict[int, int]] = {}  # by slot, then by position

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stock, name)

    def add_request(self, slot: int, sampling_params: Any) -> None:
        settings = settings_in(sampling_params)
        asked, prompt_length, sort_all = settings.request, settings.prompt_length, settings.sort_all
        if self.interventions:
            self.interventions.add_request(slot, settings)
        self.rows[slot], self.strengths[slot] = lay_out(asked.spans, self.row_of, self.rows.shape[1])
        self.readout_rows[slot] = self.row_of[asked.project_on] if asked.project_on else 0
        self.filters[slot] = asked.sampling.temperature, asked.sampling.top_p, asked.sampling.top_k
        self.seeds[slot] = asked.sampling.seed
        self.draw_offsets[slot] = asked.sampling.first_draw - prompt_length
        self.watch[slot] = asked.watch + (0,) * (MAX_WATCHED - len(asked.watch))
        self.sort_all[slot], self.nucleus[slot], self.adapted[slot] = sort_all, asked.nucleus, asked.adapter
        self.forcing[slot], self.forced[slot] = bool(asked.forced), dict(enumerate(asked.forced, prompt_length))

    def hooked_layers(self) -> set[int]:
        """Those after which something steers or reads, in the step that was last laid out."""
        return self.readout_layers | (self.interventions.layers if self.interventions else set())

    def apply_staged_writes(self) -> None:
        """Our tables stay on the host, so nothing is staged."""

    def set_positions(self, batch: Any) -> None:
        counts = batch.num_scheduled_tokens
        slots = batch.idx_mapping_np.repeat(counts)
        windows = Windows(batch.num_computed_tokens_np, batch.query_start_loc_np[: batch.num_reqs], counts)
        positions = np.arange(batch.num_tokens) + (windows.positions - windows.rows).repeat(counts)
        if self.interventions:
            self.interventions.lay_out(batch.idx_mapping_np, windows)
        # Padding keeps stale settings, harmlessly: nothing attends to it or reads it.
        self.layer.set_positions(
            self.rows[slots, positions], self.strengths[slots, positions], self.readout_rows[slots]
        )
        if self.adapter_on is not None:
            self.adapter_on[: len(slots)].copy_(to_device(self.adapted[slots], self.device))

    def __call__(self, logits: torch.Tensor, batch: Any) -> SamplerOutput:
        slots = batch.idx_mapping_np
        lengths = batch.seq_lens_cpu_upper_bound.numpy()[: len(slots)]
        # An unfinished prefill has a row too, with a negative index; vLLM discards its token.
        draws = uniform(self.seeds[slots], (self.draw_offsets[slots] + lengths).clip(0))
        settings = to_device(np.column_stack([self.filters[slots], draws]), self.device)
        choice = choose(logits, settings)
        wide = np.flatnonzero(self.sort_all[slots])
        for start in range(0, len(wide), _ROWS_A_FULL_SORT):
            rows = to_device(wide[start : start + _ROWS_A_FULL_SORT], self.device)
            for part, redone in zip(choice, choose(logits[rows], settings[rows], sort_all=True), strict=True):
                part[rows] = redone
        if self.forcing[slots].any():
            self._force(choice, slots, lengths)

        watched = log_probabilities(logits, to_device(self.watch[slots], self.device))
        values = torch.cat([self.layer.readouts(batch.logits_indices), choice.settled[:, None].float(), watched], 1)
        ids = torch.zeros_like(values, dtype=torch.int32)
        assert values.shape[1] == NUCLEUS.start
        if self.nucleus[slots].any():
            values, ids = torch.cat([values, choice.chances], 1), torch.cat([ids, choice.candidates.int()], 1)

        sampled, rejected = input_batch.get_num_sampled_and_rejected(
            batch.seq_lens.new_ones(batch.num_reqs),
            batch.seq_lens,
            batch.cu_num_logits,
            batch.idx_mapping,
            self.requests.prefill_len.gpu,
        )
        numbers = LogprobsTensors(ids, values, torch.zeros_like(sampled))
        return SamplerOutput(choice.tokens.view(-1, 1), numbers, None, sampled, rejected)

    def _force(self, choice: Choice, slots: np.ndarray, positions: np.ndarray) -> None:
        places = zip(slots.tolist(), positions.tolist(), strict=True)
        forced = to_device(np.array([self.forced[slot].get(at, -1) for slot, at in places]), self.device)
        choice.tokens.copy_(torch.where(forced < 0, choice.tokens, forced))
