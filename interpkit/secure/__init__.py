"""Resize and compute on secret shares. docs/secure.md is the manual."""

from interpkit._extras import needs_extra

with needs_extra("secure", "interpkit.secure"):
    import cryptography  # noqa: F401

from interpkit._resize import resize
from interpkit.secure.errors import (
    DisagreementError,
    FormatError,
    PeerError,
    PeerTimeoutError,
    RangeError,
    SecureError,
)
from interpkit.secure.graph.arrays import SecretArray, public
from interpkit.secure.graph.dry_run import dry_run
from interpkit.secure.graph.gradients import grad, value_and_grad
from interpkit.secure.graph.graph import Graph
from interpkit.secure.graph.tracing import trace
from interpkit.secure.runtime.local import run
from interpkit.secure.runtime.schedule import Cost, cost
from interpkit.secure.runtime.session import Outcome, Session, connect
from interpkit.secure.serving.client import Client
from interpkit.secure.shares import Share, combine, split
from interpkit.secure.spec import Spec
from interpkit.secure.weights import Weights

__all__ = [
    "Client",
    "Cost",
    "DisagreementError",
    "FormatError",
    "Graph",
    "Outcome",
    "PeerError",
    "PeerTimeoutError",
    "RangeError",
    "SecretArray",
    "SecureError",
    "Session",
    "Share",
    "Spec",
    "Weights",
    "combine",
    "connect",
    "cost",
    "dry_run",
    "grad",
    "public",
    "resize",
    "run",
    "split",
    "trace",
    "value_and_grad",
]
