"""The nodes of a cluster that can run a model."""

from actors.cluster import Cluster
from pain_cluster.running.estimates.machines import Machines


def machines_in(cluster: Cluster) -> Machines:
    if cluster.config.name == "local" and cluster.device == "cpu":  # which needs no Ray
        return Machines(cluster.hardware)
    cuda = cluster.device == "cuda"
    gpus = [node.gpus * cuda for node in cluster.nodes() if node.cpus and (node.gpus or not cuda)]
    # An autoscaler may have ended them all for now.
    return Machines(cluster.hardware, tuple(gpus)) if gpus else Machines(None, (cluster.most_gpus,))
