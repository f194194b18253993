"""Makes ranking cases from real images, in the layout that the `cases` benchmark reads.

Usage: python make_cases.py DATA OUT

Each pair of a source and a target gives three cases: a small CNN with random corrections, that CNN with the checkpoints
of a small GAN, and a linear head on ResNet-18 with random corrections. Every third pair goes to OUT/aside, which is for
final figures alone, and the others to OUT/tuning. Needs PyTorch, timm, scikit-learn and OpenCV.
"""

import csv
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torchvision.transforms.v2 import functional as F

SIDE, SMALL_SIDE, CANDIDATES, MOST_IMAGES = 128, 32, 30, 360
Classes = list[list[Image.Image]]
Network = Callable[[Tensor], Tensor]


def moved(images: Tensor, angle: float, scale: float, shift: float = 0) -> Tensor:
    side = images.shape[-1]
    padded = F.pad(images, [side // 4], padding_mode="edge")
    turned = F.affine(padded, angle, [shift * side, 0], scale, [0], F.InterpolationMode.BILINEAR)
    return F.center_crop(turned, [side])


CAMERAS: dict[str, Network] = {
    "real": lambda images: images,
    "washed": lambda images: 0.12 + 0.7 * images**1.4 + 0.005 * torch.randn(images.shape),
    "dark": lambda images: 0.6 * images**1.3 + 0.02 * torch.randn(images.shape),
    "blurred": lambda images: (
        0.1 + 0.8 * F.gaussian_blur(images, [13, 13], [2.5, 2.5]) + 0.01 * torch.randn(images.shape)
    ),
    "moved": lambda images: moved(images, 7, 0.85, 0.04),
    # Half of the frames are dim, whatever their class: a nuisance that clusters better than the classes do.
    "nights": lambda images: images * torch.where(torch.rand(len(images), 1, 1, 1) < 0.5, 0.5, 0.85) + 0.1,
}


def folders(paths: Iterable[Path], part: slice = slice(200)) -> Classes:
    return [[Image.open(file).convert("L") for file in sorted(path.rglob("*.*"))[part]] for path in paths]


def frames(clip: Path, part: slice = slice(None, None, 8)) -> list[Image.Image]:
    video, found = cv2.VideoCapture(str(clip)), []
    while (frame := video.read()[1]) is not None:
        found.append(Image.fromarray(cv2.resize(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), (2 * SIDE, 2 * SIDE))))
    return found[part]


def pairs(data: Path) -> Iterator[tuple[str, Classes, Classes, str, float]]:
    """Each pair's name, source, target, camera, and how many times as common its first class is as its last."""
    with (data / "flames/clips.csv").open() as table:
        clips = list(csv.DictReader(table))
    optical = load_digits()

    def digits(name: str, classes: Iterable[int]) -> Classes:
        if name == "optical":
            pixels = (optical.images * 255 / 16).astype("u1")
            return [[Image.fromarray(image) for image in pixels[optical.target == digit]] for digit in classes]
        return folders(data / "digits" / name / "train" / str(digit) for digit in classes)

    def halves(paths: Iterable[Path], step: int = 2) -> tuple[Classes, Classes]:
        classes = folders(paths, slice(400))
        return [images[::step] for images in classes], [images[1::step] for images in classes]

    def flames(cap: str, classes: list[Callable[[dict[str, str]], bool]], part: slice = slice(None)) -> Classes:
        chosen = ([row for row in clips if row["burner_cap"] == cap and holds(row)][part] for holds in classes)
        return [[frame for row in rows for frame in frames(data / "flames" / row["file"])] for rows in chosen]

    def settings(rows: list[dict[str, str]]) -> tuple[Classes, Classes]:
        files = [data / "flames" / row["file"] for row in rows]
        return [frames(file, slice(0, 120, 3)) for file in files], [frames(file, slice(150, None, 3)) for file in files]

    steel, infrared = (sorted((data / name / "test").iterdir()) for name in ("steel", "infrared"))
    alphabets = sorted((data / "omniglot/images_background").iterdir())
    states = [lambda row: row["state"] == "stable", lambda row: row["state"] == "unstable"]
    fuel = [lambda row: float(row["fuel_ml_min"]) > 9.5, lambda row: float(row["fuel_ml_min"]) < 8]
    yield "mnist-usps-358", digits("mnist", [3, 5, 8]), digits("usps", [3, 5, 8]), "real", 1
    yield "usps-mnist-49", digits("usps", [4, 9]), digits("mnist", [4, 9]), "real", 3
    yield "mnist-optical", digits("mnist", range(10)), digits("optical", range(10)), "real", 1
    yield "usps-mnist-01234", digits("usps", range(5)), digits("mnist", range(5)), "nights", 5
    yield "steel-all", *halves(steel), "washed", 1
    yield "usps-optical-179", digits("usps", [1, 7, 9]), digits("optical", [1, 7, 9]), "nights", 3
    yield "steel-three", *halves(steel[3:6]), "blurred", 4
    yield "steel-two", *halves(steel[4:6]), "nights", 1
    yield "steel-four", *halves([*steel[:2], steel[3], steel[6]]), "dark", 2
    yield "infrared-all", *halves(infrared), "washed", 1
    yield "infrared-diode", *halves([infrared[4], infrared[3]]), "dark", 4
    yield "infrared-three", *halves([infrared[5], infrared[2], infrared[6]]), "moved", 1
    yield "alphabets", *halves(alphabets[:20:4]), "washed", 1
    yield "characters-twelve", *halves(sorted(alphabets[2].iterdir())[:12]), "moved", 1
    yield "characters-eight", *halves(sorted(alphabets[13].iterdir())[:8]), "blurred", 1
    yield "flames-hot-cool", flames("hot", states), flames("cool", states), "real", 2
    yield "flames-cool-settings", *settings(clips[:12:2]), "moved", 1
    yield "flames-hot-settings", *settings(clips[21:31:2]), "washed", 4
    yield "flames-cool", flames("cool", states, slice(0, 8, 2)), flames("cool", states, slice(1, 8, 2)), "dark", 6
    yield "mnist-usps-0256", digits("mnist", [0, 2, 5, 6]), digits("usps", [0, 2, 5, 6]), "blurred", 8
    yield "flames-fuel", flames("cool", fuel), flames("hot", fuel), "real", 1


def thinned(classes: Classes, skew: float, rng: np.random.Generator) -> Classes:
    shares = np.geomspace(skew, 1, len(classes))
    sizes = (shares * min(MOST_IMAGES / shares.sum(), max(map(len, classes)) / skew)).round().astype(int)
    return [[own[at] for at in rng.permutation(len(own))[:size]] for own, size in zip(classes, sizes, strict=True)]


def load(classes: Classes, side: int) -> tuple[Tensor, Tensor]:
    pixels = [np.asarray(image.resize((side, side))) for images in classes for image in images]
    labels = [label for label, images in enumerate(classes) for _ in images]
    return torch.from_numpy(np.stack(pixels))[:, None] / 255, torch.tensor(labels)


def step(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def small_cnn(images: Tensor, labels: Tensor) -> Network:
    def block(before: int, after: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2))

    head = nn.Linear(32 * (SMALL_SIDE // 8) ** 2, int(labels.max()) + 1)
    model = nn.Sequential(block(1, 16), block(16, 32), block(32, 32), nn.Flatten(), head)
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    for _ in range(300):
        batch = torch.multinomial(1 / labels.bincount()[labels], 32, replacement=True)
        step(optimizer, nn.functional.cross_entropy(model(images[batch]), labels[batch]))
    return nn.Sequential(model, nn.Softmax(1)).eval()


def linear_head(images: Tensor, labels: Tensor) -> Network:
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=[2]).eval()

    @torch.inference_mode()
    def features(images: Tensor) -> np.ndarray:
        maps = resnet((F.resize(images, [48, 48]).expand(-1, 3, -1, -1) - 0.45) / 0.225)[0]
        return nn.functional.adaptive_avg_pool2d(maps, 2).flatten(1).numpy()

    head = LogisticRegression(C=0.1, class_weight="balanced", max_iter=300).fit(features(images), labels)
    return lambda images: torch.from_numpy(head.predict_proba(features(images))).float()


def corrections(target: Tensor, rng: np.random.Generator) -> Iterator[Tensor]:
    for _ in range(CANDIDATES):
        toned = ((target - rng.uniform(-0.05, 0.2)) / rng.uniform(0.55, 1.1)).clamp(0, 1) ** rng.uniform(0.6, 1.3)
        yield moved(toned, rng.uniform(-9, 9), rng.uniform(0.8, 1.2), rng.uniform(-0.05, 0.05))


def checkpoints(target: Tensor, source: Tensor) -> Iterator[Tensor]:
    def layer(before: int, after: int, stride: int = 1) -> nn.Module:
        return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1, padding_mode="replicate"), nn.LeakyReLU(0.2))

    change = nn.Sequential(layer(1, 8), layer(8, 8), nn.Conv2d(8, 1, 1))
    critic = nn.Sequential(layer(1, 16, 2), layer(16, 32, 2), layer(32, 32, 2), nn.Conv2d(32, 1, 4))
    changing, judging = (torch.optim.Adam(part.parameters(), 2e-3, (0.5, 0.999)) for part in (change, critic))
    for _ in range(CANDIDATES):
        for _ in range(10):
            before, real = (images[torch.randint(len(images), (16,))] for images in (target, source))
            after = before + change(before)
            step(judging, (critic(real) - 1).square().mean() + critic(after.detach()).square().mean())
            step(changing, (critic(after) - 1).square().mean() + 0.3 * (after - before).abs().mean())
        yield (target + change(target)).detach().clamp(0, 1)


@torch.inference_mode()
def save_case(folder: Path, classifier: Network, untranslated: Tensor, translations: list[Tensor]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "untranslated.npy", classifier(untranslated).numpy())
    for number, images in enumerate(translations, 1):
        np.save(folder / f"{number:02}.npy", classifier(images).numpy())


def main(data: Path, out: Path) -> None:
    inception = timm.create_model("inception_v3.tv_in1k", pretrained=True, num_classes=0).eval()
    for number, (name, source, target, camera, skew) in enumerate(pairs(data)):
        torch.manual_seed(number)
        rng, folder = np.random.default_rng(number), out / ("aside" if number % 3 == 2 else "tuning") / name
        (known, labels), (images, truth) = load(source, SMALL_SIDE), load(thinned(target, skew, rng), SIDE)
        images = CAMERAS[camera](images).clamp(0, 1)
        small, cnn = F.resize(images, [SMALL_SIDE, SMALL_SIDE]), small_cnn(known, labels)
        save_case(folder / "cnn-corrections", cnn, small, list(corrections(small, rng)))
        save_case(folder / "cnn-gan", cnn, small, list(checkpoints(small, known)))
        save_case(folder / "resnet-corrections", linear_head(known, labels), small, list(corrections(small, rng)))
        with torch.inference_mode():
            batches = (F.resize(batch, [299, 299]).expand(-1, 3, -1, -1) * 2 - 1 for batch in images.split(8))
            np.save(folder / "features.npy", torch.cat([inception(batch) for batch in batches]).numpy())
        np.save(folder / "truth.npy", truth.numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
