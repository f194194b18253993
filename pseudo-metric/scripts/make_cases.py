"""Makes ranking cases from real images, in the layout that the `cases` benchmark reads.

Usage: python make_cases.py DATA OUT

For each pair a small CNN learns the source images, the target images pass through a simulated second camera, and the
candidates are 30 random corrections. Classes of `infrared` and alphabets of `omniglot` barely cluster.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch import nn
from torchvision.transforms.v2 import functional as F

SIDE = 32
Classes = list[list[Path]]


def pairs(data: Path) -> Iterator[tuple[str, Classes, Classes]]:
    """Each pair's name, source images and target images."""
    for name in ("infrared", "steel"):
        classes = sorted(p.name for p in (data / name / "train").iterdir())
        source = [sorted((data / name / "test" / c).iterdir())[:200] for c in classes]
        yield (
            name,
            source,
            [[f for s in ("train", "val") for f in sorted((data / name / s / c).iterdir())] for c in classes],
        )
    alphabets = [sorted(a.glob("*/*.png")) for a in sorted((data / "omniglot/images_background").iterdir())[:20:4]]
    yield "alphabets", [[f for i, f in enumerate(a) if i % 5] for a in alphabets], [a[::5][:80] for a in alphabets]


def load(classes: Classes, side: int) -> tuple[torch.Tensor, torch.Tensor]:
    pixels = [np.asarray(Image.open(f).convert("L").resize((side, side))) for files in classes for f in files]
    labels = [label for label, files in enumerate(classes) for _ in files]
    return torch.from_numpy(np.stack(pixels))[:, None] / 255, torch.tensor(labels)


def train(images: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    def block(before: int, after: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2))

    head = nn.Linear(32 * (SIDE // 8) ** 2, int(labels.max()) + 1)
    model = nn.Sequential(block(1, 16), block(16, 32), block(32, 32), nn.Flatten(), head)
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    for _ in range(400):
        batch = torch.randint(len(images), (32,))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
        optimizer.step()
    return model.eval()


def correct(images: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    restored = ((images - rng.uniform(0, 0.2)) / rng.uniform(0.55, 0.9)).clamp(0, 1) ** rng.uniform(0.55, 1.1)
    margin = SIDE // 4
    padded = F.pad(restored, [margin], padding_mode="edge")
    moved = F.affine(padded, rng.uniform(-6, 6), [0, 0], rng.uniform(0.9, 1.1), [0], F.InterpolationMode.BILINEAR)
    return F.center_crop(moved, [SIDE])


def main(data: Path, out: Path) -> None:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    inception = timm.create_model("inception_v3.tv_in1k", pretrained=True, num_classes=0).eval()
    for name, source, target in pairs(data):
        classifier = train(*load(source, SIDE))
        images, truth = load(target, 128)
        images = (0.12 + 0.7 * images**1.4 + 0.005 * torch.randn(images.shape)).clamp(0, 1)
        small = F.resize(images, [SIDE, SIDE])
        folder = out / name / "corrections"
        folder.mkdir(parents=True, exist_ok=True)
        with torch.inference_mode():
            batches = (F.resize(batch, [299, 299]).expand(-1, 3, -1, -1) * 2 - 1 for batch in images.split(8))
            np.save(out / name / "features.npy", torch.cat([inception(batch) for batch in batches]).numpy())
            np.save(out / name / "truth.npy", truth.numpy())
            np.save(folder / "untranslated.npy", classifier(small).softmax(1).numpy())
            for number in range(1, 31):
                np.save(folder / f"{number:02}.npy", classifier(correct(small, rng)).softmax(1).numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
