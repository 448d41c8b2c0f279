"""Describing a network: its layers, and a page that shows what the engine makes of it."""

# ruff: noqa: F401
from mxnet._explain.network import LayerFacts, Network, describe_layers
from mxnet._explain.page import write_page
