"""Runs PyTorch translators and a PyTorch classifier, and saves what `rank tables` needs.

Usage: python export.py --models models.py --target DIR --out DIR [--size PX] [--grey] CHECKPOINT...

`models.py` is yours, and has:

    CLASSES = ["steady", "unstable"]   # in the order of the classifier's outputs
    def classifier(): ...              # function or module: images in 0-1 -> logits or probabilities (1+ columns)
    def translator(checkpoint): ...    # likewise: images in 0-1 -> translated images in 0-1

`fixed_point_gan.py`, beside this script, has the translator for Fixed-Point GAN and StarGAN.
For each checkpoint, and for no translation, this writes OUT/predictions/NAME.csv and the images OUT/translated/NAME/.
"""

import argparse
import csv
import runpy
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

Network = Callable[[torch.Tensor], torch.Tensor]
SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".pgm", ".ppm"}
BATCH = 16


def image_ids(folder: Path) -> list[Path]:
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.suffix.lower() in SUFFIXES)
    return [path for path in paths if not any(part.startswith((".", "__MACOSX")) for part in path.parts)]


def read(path: Path, size: int | None, grey: bool) -> torch.Tensor:
    with Image.open(path) as file:
        if file.mode.startswith(("I", "F")):
            raise SystemExit(f"{path} has more than 8 bits: change `read` to scale it as your networks expect")
        image = ImageOps.exif_transpose(file).convert("L" if grey else "RGB")
    return (
        torch.from_numpy(np.atleast_3d(np.array(image.resize((size, size)) if size else image))).permute(2, 0, 1) / 255
    )


def probabilities(logits: torch.Tensor) -> torch.Tensor:
    logits = logits.double().reshape(len(logits), -1)
    totals = logits.sum(1)
    if ((logits >= 0) & (logits <= 1)).all() and (logits.shape[1] == 1 or ((totals - 1).abs() < 0.01).all()):
        return torch.cat([1 - logits, logits], 1) if logits.shape[1] == 1 else logits  # it ends in its own squashing
    return (torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits).softmax(1)


def evaluating(network: Network) -> Network:
    """A module in evaluation mode, except that instance norms use each image's own statistics.

    StarGAN and Fixed-Point GAN store running statistics but never use them, and give other images if they do.
    """
    if isinstance(network, torch.nn.Module):
        for layer in network.eval().modules():
            if isinstance(layer, torch.nn.InstanceNorm2d):
                layer.track_running_stats, layer.running_mean, layer.running_var = False, None, None
    return network


@torch.inference_mode()
def export(name: str, translate: Network, classify: Network, classes: Sequence[str], args: argparse.Namespace) -> None:
    ids, outputs = image_ids(args.target), []
    if not ids:
        raise SystemExit(f"no images in {args.target}")
    for start in range(0, len(ids), BATCH):
        batch = ids[start : start + BATCH]
        images = translate(
            torch.stack([read(args.target / id_, args.size, args.grey) for id_ in batch]).to(args.device)
        )
        if images.min() < -0.5:
            raise SystemExit(f"{name} gives values down to {images.min():.2f}: map its output to 0-1 in `translator`")
        outputs.append(classify(images).cpu())
        for id_, pixels in zip(batch, (images.clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).cpu(), strict=True):
            path = args.out / "translated" / name / id_.with_suffix(".png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.squeeze(2).numpy()).save(path)
    rows = probabilities(torch.cat(outputs)).tolist()
    (args.out / "predictions").mkdir(exist_ok=True)
    with (args.out / "predictions" / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
        # `./` keeps a spreadsheet from running a name such as `=a.png` as a formula.
        named = ([f"./{id_.as_posix()}", *row] for id_, row in zip(ids, rows, strict=True))
        csv.writer(file).writerows([["id", *classes], *named])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoints", type=Path, nargs="+")
    for flag in ("--models", "--target", "--out"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--size", type=int, help="resize images to this square first")
    parser.add_argument("--grey", action="store_true", help="give the networks one channel")
    parser.add_argument("--device", default="cpu", help="where to put the images")
    args = parser.parse_args()
    if len({"untranslated", *(path.stem for path in args.checkpoints)}) <= len(args.checkpoints):
        parser.error("each checkpoint needs a file name of its own")
    sys.path.insert(0, str(args.models.resolve().parent))  # as if it were run, so it finds the modules beside it
    models = runpy.run_path(str(args.models))
    classify = evaluating(models["classifier"]())
    export("untranslated", torch.nn.Identity(), classify, models["CLASSES"], args)
    for checkpoint in args.checkpoints:
        export(checkpoint.stem, evaluating(models["translator"](checkpoint)), classify, models["CLASSES"], args)


if __name__ == "__main__":
    main()
