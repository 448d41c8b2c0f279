"""Describing a network: its layers, and a page that shows what the engine makes of it."""

from mxnet._explain.network import LayerFacts, Network, describe_layers
from mxnet._explain.page import write_page

__all__ = ["LayerFacts", "Network", "describe_layers", "write_page"]
