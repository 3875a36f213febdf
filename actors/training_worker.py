"""What each of Ray Train's workers runs: it gets ready, meets the others, and trains."""

import os
import socket
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import ray

from actors.cluster import cause_of
from actors.environment import use_threads
from actors.title import describe
from pain_cluster.errors import NodeFault, Refusal
from pain_cluster.preparation.checkpoint import Checkpoint
from pain_cluster.preparation.training import TrainingJob
from pain_cluster.running.preflight import Needs, require_ready

_LOOPBACK = "127.0.0.1"


class ExchangeFault(Exception):
    """The workers couldn't reach each other. The cause is most often on another node than the one that raises it."""


@dataclass
class TrainingAssignment:
    job: TrainingJob
    device: str
    needs: Needs | None  # for the pre-flight, unless every node has just passed it
    threads: dict[str, int]  # of a worker, for each node that has any
    checkpoint: Any  # a reference, so that each node fetches it once


def work(assignment: TrainingAssignment, supervisor: Any) -> None:
    """Ray Train stops every worker at the first error, so a worker tells the supervisor its own before it raises."""
    from ray.train import get_context
    from ray.train.collective import barrier

    node, context = ray.get_runtime_context().get_node_id(), get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    use_threads(assignment.threads[node])
    describe(f"training worker {rank + 1} of {size}")
    ray.get(supervisor.started.remote(rank, node))
    try:
        try:
            trainer = _loaded(assignment, rank, size)
        except NodeFault as fault:
            ray.get(supervisor.failed.remote(node, fault))
            barrier()  # so that one attempt finds all the nodes that can't train
            raise ExchangeFault from fault
        ray.get(supervisor.loaded.remote())
        barrier()
        with _process_group(assignment, rank, size):
            trainer.run(lambda *step: ray.get(supervisor.stepped.remote(*step)))
        if rank == 0:
            ray.get(supervisor.finished.remote(trainer.result()))
    except (ExchangeFault, ray.exceptions.RayError):
        raise
    except Exception as error:
        refusal = error if isinstance(error, Refusal) else Refusal(f"A task failed on the cluster: {cause_of(error)}")
        ray.get(supervisor.failed.remote(node, refusal))
        raise


def _loaded(assignment: TrainingAssignment, rank: int, size: int) -> Any:
    if assignment.needs:
        require_ready(assignment.needs)
    from pain_cluster.preparation.trainer import AdapterTrainer, Peers

    checkpoint: Checkpoint = ray.get(assignment.checkpoint)
    return AdapterTrainer(assignment.job, assignment.device, checkpoint, Peers(rank, size, _all_reduce))


@contextmanager
def _process_group(assignment: TrainingAssignment, rank: int, size: int) -> Iterator[None]:
    """Ray Train's own set-up for torch would listen on every interface, and show a worker the GPUs of the others."""
    if size == 1:
        yield
        return
    import torch.distributed as distributed

    address = _LOOPBACK if len(assignment.threads) == 1 else ray.util.get_node_ip_address()
    os.environ.update(network_variables(address))
    with _exchanging():
        backend = "nccl" if assignment.device == "cuda" else "gloo"
        distributed.init_process_group(backend, store=_store(address, rank, size), rank=rank, world_size=size)
    yield
    distributed.destroy_process_group()


def _store(address: str, rank: int, size: int) -> Any:
    """Where the workers learn each other's ports. On one machine it is a file: the server would ask DNS for a name."""
    from ray.train.collective import broadcast_from_rank_zero
    from torch.distributed import FileStore, TCPStore

    if address == _LOOPBACK:
        file = Path(tempfile.gettempdir(), f"pain-cluster-{uuid.uuid4().hex}")  # The last worker to leave deletes it.
        return FileStore(broadcast_from_rank_zero(str(file)), size)
    if rank > 0:
        host, port = broadcast_from_rank_zero(None)
        return TCPStore(host, port, size)
    listener = socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    host, port = broadcast_from_rank_zero(listener.getsockname()[:2])
    return TCPStore(host, port, size, is_master=True, master_listen_fd=listener.detach())


def network_variables(address: str) -> dict[str, str]:
    """Gloo and NCCL use the interface that has `address`. Between nodes, the user's own choice of one stands."""
    interfaces = (name for name, found in psutil.net_if_addrs().items() if address in (each.address for each in found))
    if (interface := next(interfaces, None)) is None:  # Behind address translation, the libraries must choose.
        return {}
    variables = {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": f"={interface}"}
    if address == _LOOPBACK:
        return variables | {"NCCL_IB_DISABLE": "1"}
    return {name: os.environ.get(name, value) for name, value in variables.items()}


def _all_reduce(tensor: Any) -> None:
    import torch.distributed as distributed

    with _exchanging():
        distributed.all_reduce(tensor)


@contextmanager
def _exchanging() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise ExchangeFault(
            f"The workers can't reach each other ({cause_of(error)}). workers=1 needs no other."
        ) from error
