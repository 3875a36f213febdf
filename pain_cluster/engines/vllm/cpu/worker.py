"""vLLM's CPU worker, given torch versions of what the CUDA build lacks on a CPU."""

from vllm.v1.worker.cpu_worker import CPUWorker  # isort: skip  # first, since it adapts torch for the others

from typing import Any

import torch
from vllm.config import CompilationMode
from vllm.model_executor.layers import utils as layer_utils
from vllm.model_executor.layers import vocab_parallel_embedding

from pain_cluster.engines.vllm.cpu import kernels

_missing_ops = torch.library.Library("_C", "FRAGMENT")
_missing_ops.define("init_cpu_memory_env(int[] nodes) -> ()")
_missing_ops.impl("init_cpu_memory_env", lambda nodes: None, "CompositeExplicitAutograd")


class TorchCpuWorker(CPUWorker):
    def init_device(self) -> None:
        kernels.install()
        self.pack_weights = self.compilation_config.mode == CompilationMode.NONE
        if not self.pack_weights:  # The compiler is slow to import.
            from vllm.compilation.passes.utility.fix_functionalization import FixFunctionalizationPass

            # This pass only rewrites CUDA operators, and fails where they don't exist.
            FixFunctionalizationPass.__call__ = lambda self, graph: None
        for module in (layer_utils, vocab_parallel_embedding):
            module.dispatch_cpu_unquantized_gemm = self.choose_product  # type: ignore[attr-defined]
        super().init_device()

    def choose_product(self, layer: Any, remove_weight: bool) -> None:
        """oneDNN with weights laid out ahead is about twice as fast as torch's default on a few rows."""
        weight = layer.weight
        if not (self.pack_weights and weight.dtype == torch.float32 and torch.backends.mkldnn.is_available()):
            layer.cpu_linear = torch.nn.functional.linear
            return
        if not remove_weight:  # The output layer's may be the embeddings too, and isn't worth a second copy.
            layer.cpu_linear = lambda x, weight, bias: torch.ops.mkldnn._linear_pointwise(
                x, weight, bias, "none", [], ""
            )
            return
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.data, 256)
        layer.cpu_linear = lambda x, _, bias: torch.ops.mkldnn._linear_pointwise(x, packed, bias, "none", [], "")
        layer.weight = torch.nn.Parameter(weight.new_empty(0), requires_grad=False)
