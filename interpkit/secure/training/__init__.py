"""Train a model on private data, with weights that stay Shares. docs/training.md is the manual."""

from interpkit.secure.training.images import ImageFolder
from interpkit.secure.training.sgd import SGD
from interpkit.secure.training.trainer import Progress, Trainer

__all__ = ["SGD", "ImageFolder", "Progress", "Trainer"]
