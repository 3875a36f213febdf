"""The Saw Test (https://clanker.church): a steered model is offered a button that ends the signal, at a price."""

from pain_cluster.saw.reading import classify

__all__ = ["classify"]
