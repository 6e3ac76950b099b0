"""Classify a photograph with ResNet-18, where neither party sees the photograph.

Party b holds the weights. The job starts from shares of the raw pixels, and a learns the logits.
It downloads the weights, and needs huggingface_hub, Pillow and scikit-image.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from skimage import data

import interpkit as ik
from interpkit import secure
from interpkit.secure import nn

MEAN = secure.public(255 * np.float32([0.485, 0.456, 0.406]))
DEVIATION = secure.public(255 * np.float32([0.229, 0.224, 0.225]))


class Block(nn.Module):
    def __init__(self, given: int, made: int) -> None:
        stride = made // given
        self.conv1 = nn.Conv2d(given, made, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(made)
        self.conv2 = nn.Conv2d(made, made, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(made)
        self.downsample = nn.Identity()
        if stride > 1:
            shrink = nn.Conv2d(given, made, 1, stride, bias=False)
            self.downsample = nn.Sequential(shrink, nn.BatchNorm2d(made))

    def forward(self, x):
        y = self.bn2(self.conv2(np.maximum(self.bn1(self.conv1(x)), 0)))
        return np.maximum(y + self.downsample(x), 0)


class ResNet18(nn.Module):
    def __init__(self) -> None:
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.relu, self.maxpool = nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(64, width // 2), width), Block(width, width))
            for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean((2, 3)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", help="the default is scikit-image's cat")
    path = parser.parse_args().photo
    photo = (
        np.array(ImageOps.exif_transpose(Image.open(path)).convert("RGB")) if path else data.cat()
    )
    model = ResNet18()
    model.load_safetensors(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    config = Path(hf_hub_download("microsoft/resnet-50", "config.json"))  # for ImageNet's names
    names = json.loads(config.read_text())["id2label"]

    def classify(image, weights):
        small = ik.resize(image.astype("float32"), (224, 224), convention="pillow")
        return model(((small - MEAN) / DEVIATION).transpose(2, 0, 1)[None], weights=weights)[0]

    a, b = secure.split(photo)
    inputs = {"image": a}, {"image": b, "weights": model.weights}
    out = secure.run(classify, *inputs, reveal_to="a", transport="tls")

    print(f"{'layer':24}{'rounds':>7}{'parties, MB':>13}{'dealer, MB':>12}")
    for layer, (rounds, online, dealer) in out.cost.layers.items():
        print(
            f"{layer or '(outside any layer)':24}{rounds:7}{online / 1e6:13.2f}{dealer / 1e6:12.2f}"
        )
    print(f"\n{out.cost}")
    error = np.abs(out.value - classify(photo, model.weights)).max()
    print(f"The logits are within {error:.1e} of the plain model's.\n")
    for index in np.argsort(-out.value)[:3]:
        print(f"{out.value[index]:6.2f}  {names[str(index)]}")


if __name__ == "__main__":
    main()
