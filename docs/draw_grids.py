"""Draw docs/grids.png. The weights are measured, by resizing an identity matrix."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import interpkit as ik

OLD, NEW = 11, 4
ASYMMETRIC = ik.conventions.onnx(coordinate_transformation_mode="asymmetric")
PANELS = {
    "linear: opencv, torch, onnx": {},
    "linear: pillow, or antialias=True": {"convention": "pillow"},
    "linear: torch with align_corners=True": {"convention": "torch", "align_corners": True},
    "linear: onnx, asymmetric": {"convention": ASYMMETRIC},
    "nearest: opencv, torch": {"method": "nearest"},
    "nearest-exact, and nearest under pillow": {"method": "nearest-exact"},
    "area: opencv": {"method": "area"},
    "area: torch": {"method": "area", "convention": "torch"},
}


def draw(axis: plt.Axes, title: str, options: dict) -> None:
    weights = ik.resize(np.eye(OLD), NEW, axes=0, **options)
    sources, outputs = np.arange(OLD) + 0.5, (np.arange(NEW) + 0.5) * OLD / NEW
    for i, x in enumerate(outputs):
        for source, weight in zip(sources, weights[i], strict=True):
            if weight > 1e-9:
                axis.plot([source, x], [1, 0], f"C{i}", lw=5 * weight + 0.3, solid_capstyle="butt")
    axis.bar(sources, 0.3, 1, 1, color="0.92", edgecolor="0.4", zorder=3)
    colours = [f"C{i}" for i in range(NEW)]
    axis.bar(outputs, 0.3, OLD / NEW, -0.3, color=colours, edgecolor="0.4", zorder=3)
    axis.set_title(title, fontsize=10)
    axis.axis("off")


def main() -> None:
    figure, axes = plt.subplots(4, 2, figsize=(9, 6), layout="constrained")
    for axis, (title, options) in zip(axes.flat, PANELS.items(), strict=True):
        draw(axis, title, options)
    figure.suptitle(f"{OLD} pixels to {NEW}: a line's width is its weight")
    figure.savefig(Path(__file__).with_name("grids.png"), dpi=100, metadata={"Software": None})


if __name__ == "__main__":
    main()
