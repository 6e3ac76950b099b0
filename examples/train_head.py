"""Train a new head on a frozen ResNet-18. Party a has the images and labels, and b the model.

All three roles run on this machine. docs/training.md shows how to put them on their own.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from resnet18 import resnet18
from tqdm import tqdm

from interpkit import secure
from interpkit.secure import nn
from interpkit.secure.training import SGD, ImageFolder, Trainer

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
BATCH = 8


def write_crops(folder: Path) -> None:
    """A small data set: which of scikit-image's photographs does a crop come from?"""
    from PIL import Image
    from skimage import data

    rng = np.random.default_rng(0)
    for name in "astronaut", "chelsea", "coffee", "rocket":
        photo = getattr(data, name)()
        (folder / name).mkdir()
        for number in range(20):
            top, left = rng.integers(np.subtract(photo.shape[:2], 200))
            Image.fromarray(photo[top:, left:][:200, :200]).save(folder / name / f"{number}.png")


def train(backbone: nn.Module, folder: Path, side: int, steps: int) -> None:
    classes = sorted(path.name for path in folder.iterdir() if path.is_dir())
    images = ImageFolder(folder, (side, side), classes=classes, fit="crop", **IMAGENET)
    held_out = np.arange(len(images)) % 5 == 0

    # The backbone is frozen, so each image goes through it once. Its features stay Shares.
    graph = secure.trace(
        lambda image, frozen: backbone(image[None], weights=frozen)[0],
        a={"image": secure.Spec(images.shape[1:], "float32", range=(-3, 3))},
        b={"frozen": backbone.weights},
        reveal_to=None,
    )
    features = [
        secure.run(graph, {"image": images[row]}, {"frozen": backbone.weights}).value
        for row in tqdm(range(len(images)), "features")
    ]
    at_a, at_b = zip(*(features[row] for row in np.flatnonzero(~held_out)), strict=True)

    head = nn.Linear(at_a[0].shape[0], len(classes))
    trainer = Trainer(
        lambda weights, x, labels: nn.cross_entropy(head(x, weights=weights), labels),
        head.weights,
        a={"x": at_a, "labels": images.labels[~held_out]},
        b={"x": at_b},
        optimizer=SGD(0.02, momentum=0.9),
        batch_size=BATCH,
        ranges={"labels": (0, len(classes) - 1)},
        reveal_loss_to="a",
    )
    with tqdm(desc="training", total=steps) as bar:

        def show(progress) -> None:
            bar.set_postfix(loss=f"{progress.loss:.3f}", refresh=False)
            bar.update()

        trainer.fit(steps, progress=show)

    # Nobody has seen the head, and nobody needs to in order to use it.
    def classify(x, weights):
        return head(x, weights=weights).argmax()

    right = 0
    for row in np.flatnonzero(held_out):
        a, b = (
            {"x": x, "weights": trainer.shares(party)}
            for party, x in zip("ab", features[row], strict=True)
        )
        right += secure.run(classify, a, b, reveal_to="a").value == images.labels[row]
    print(f"{right} of {held_out.sum()} held-out images are classified correctly")
    print(f"Each step: {secure.cost(trainer.graph)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="with a sub-folder for each class")
    parser.add_argument("--weights", type=Path, help="safetensors; by default timm's, downloaded")
    parser.add_argument("--side", type=int, default=128, help="to which images are resized")
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as crops:
        if options.folder is None:
            write_crops(Path(crops))
        backbone = resnet18(options.weights)[:-1]
        train(backbone, options.folder or Path(crops), options.side, options.steps)


if __name__ == "__main__":
    main()
