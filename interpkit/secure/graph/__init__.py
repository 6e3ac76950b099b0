"""Tracing NumPy code into a public graph, and compiling that into steps on the ring."""

from interpkit.secure.graph import elementwise, reductions, shaping

__all__ = ["elementwise", "reductions", "shaping"]  # importing them fills the NumPy subset
