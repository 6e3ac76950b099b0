"""Stochastic gradient descent, as torch defines it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from interpkit.secure.graph.functions import confine

GRADIENT_LIMIT = 1024  # with the learning rate's 32 bits, their product just fits
MAX_RATE = 16
RATE_FRACTION = 28


@dataclass(frozen=True)
class SGD:
    """As ``torch.optim.SGD``, without dampening.

    `lr` is a number, or a function of the step, which counts from 0. It is no part of the graph.
    """

    lr: float | Callable[[int], float]
    momentum: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        if not (0 <= self.momentum < 1 and 0 <= self.weight_decay <= 1):
            raise ValueError(
                "momentum is from 0 to under 1, and weight_decay from 0 to 1, "
                f"not {self.momentum} and {self.weight_decay}"
            )
        if self.nesterov and not self.momentum:
            raise ValueError("nesterov=True needs a momentum")
        self.rate(0)

    def rate(self, step: int) -> float:
        rate = float(self.lr(step) if callable(self.lr) else self.lr)
        if not 0 <= rate <= MAX_RATE:
            raise ValueError(f"a learning rate is from 0 to {MAX_RATE}, not {rate} at step {step}")
        return rate

    def update(self, weight: Any, gradient: Any, velocity: Any, rate: Any) -> tuple[Any, Any]:
        """The next weight and velocity. Without momentum, `velocity` is not read."""
        if self.weight_decay:
            gradient = gradient + self.weight_decay * weight
        velocity = self.momentum * velocity + gradient if self.momentum else gradient
        step = velocity = confine(velocity, GRADIENT_LIMIT)
        if self.nesterov:
            step = 2 * confine((gradient + self.momentum * velocity) / 2, GRADIENT_LIMIT)
        return weight - rate * step, velocity
