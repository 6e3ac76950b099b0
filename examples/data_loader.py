"""A PyTorch DataLoader whose workers make each batch with one call."""

import numpy as np
import torch
from skimage import data
from torch.utils.data import DataLoader

import interpkit as ik


def collate(samples: list[tuple[np.ndarray, int]]) -> tuple[torch.Tensor, torch.Tensor]:
    """The values of torchvision's Resize(256), CenterCrop(224), ToTensor and Normalize."""
    images, labels = zip(*samples, strict=True)
    batch = ik.preprocess(
        images,
        (224, 224),
        fit="crop",
        short_side=256,
        convention="pillow",
        mean=(0.485, 0.456, 0.406),
        std=(0.229, 0.224, 0.225),
        threads=1,  # the workers are the parallelism
    )
    return torch.from_numpy(batch), torch.tensor(labels)


if __name__ == "__main__":
    # A dataset only decodes, and returns arrays of any size.
    dataset = [(data.astronaut(), 0), (data.coffee(), 1), (data.chelsea(), 2), (data.rocket(), 3)]
    for batch, labels in DataLoader(dataset, batch_size=2, num_workers=2, collate_fn=collate):
        print(tuple(batch.shape), batch.dtype, labels.tolist())
