"""The engine: typed graphs, their transforms, memory planning, and compilation to vector code."""

__version__ = "0.1.0"
