"""Layers and ONNX models that run on plain, public and secret arrays."""

from interpkit.secure.nn.layers import (
    GELU,
    AdaptiveAvgPool2d,
    AdaptiveMaxPool2d,
    AvgPool2d,
    BatchNorm2d,
    Conv2d,
    ConvTranspose2d,
    Dropout,
    Flatten,
    GroupNorm,
    Hardsigmoid,
    Hardswish,
    Identity,
    LayerNorm,
    LeakyReLU,
    Linear,
    MaxPool2d,
    ModuleList,
    MultiheadAttention,
    ReLU,
    ReLU6,
    Sequential,
    Sigmoid,
    SiLU,
    Softmax,
    Tanh,
    Upsample,
)
from interpkit.secure.nn.losses import CrossEntropyLoss as CrossEntropyLoss
from interpkit.secure.nn.losses import MSELoss as MSELoss
from interpkit.secure.nn.losses import cross_entropy as cross_entropy
from interpkit.secure.nn.losses import mse_loss as mse_loss
from interpkit.secure.nn.module import Module, Parameter
from interpkit.secure.nn.onnx_model import OnnxModel, load_onnx

# What models are built from. docs/training.md lists the losses.
__all__ = [
    "GELU",
    "AdaptiveAvgPool2d",
    "AdaptiveMaxPool2d",
    "AvgPool2d",
    "BatchNorm2d",
    "Conv2d",
    "ConvTranspose2d",
    "Dropout",
    "Flatten",
    "GroupNorm",
    "Hardsigmoid",
    "Hardswish",
    "Identity",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "MaxPool2d",
    "Module",
    "ModuleList",
    "MultiheadAttention",
    "OnnxModel",
    "Parameter",
    "ReLU",
    "ReLU6",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "Upsample",
    "load_onnx",
]
