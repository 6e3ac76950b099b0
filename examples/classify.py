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
from resnet18 import resnet18
from skimage import data

import interpkit as ik
from interpkit import secure

MEAN = secure.public(255 * np.float32([0.485, 0.456, 0.406]))
DEVIATION = secure.public(255 * np.float32([0.229, 0.224, 0.225]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", help="the default is scikit-image's cat")
    path = parser.parse_args().photo
    photo = (
        np.array(ImageOps.exif_transpose(Image.open(path)).convert("RGB")) if path else data.cat()
    )
    model = resnet18()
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
