"""ResNet-18 from layers, with torch's keys. classify.py and train_head.py use it."""

from pathlib import Path

import numpy as np

from interpkit.secure import nn


class Residual(nn.Module):
    def __init__(self, given: int, made: int) -> None:
        stride = made // given
        self.conv1, self.bn1 = normed(given, made, 3, stride)
        self.conv2, self.bn2 = normed(made, made, 3, 1)
        self.downsample = normed(given, made, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        y = self.bn2(self.conv2(np.maximum(self.bn1(self.conv1(x)), 0)))
        return np.maximum(y + self.downsample(x), 0)


def normed(given: int, made: int, size: int, stride: int) -> nn.Sequential:
    conv = nn.Conv2d(given, made, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(made))


def resnet18(path: Path | None = None) -> nn.Sequential:
    """With the weights of a safetensors file, or else timm's, which it downloads."""
    if path is None:
        from huggingface_hub import hf_hub_download

        path = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    conv1, bn1 = normed(3, 64, 7, 2)
    layers = {"conv1": conv1, "bn1": bn1, "relu": nn.ReLU(), "pool": nn.MaxPool2d(3, 2, 1)}
    for number, width in enumerate((64, 128, 256, 512), 1):
        blocks = Residual(max(64, width // 2), width), Residual(width, width)
        layers[f"layer{number}"] = nn.Sequential(*blocks)
    layers |= {"mean": nn.AdaptiveAvgPool2d(1), "flat": nn.Flatten(), "fc": nn.Linear(512, 1000)}
    return nn.Sequential(layers).load_safetensors(path)
