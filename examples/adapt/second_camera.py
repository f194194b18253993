"""Copies a folder of images as a poorer camera would see them. Needs NumPy and Pillow.

Usage: python second_camera.py SOURCE DESTINATION
"""

import sys
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

ZOOM = 1.2
VIGNETTE = 0.3
NOISE = 0.02


def second_camera(image: Image.Image, seed: int) -> Image.Image:
    """Zooms, maps each level x to 0.15 + 0.45 x^1.8, darkens the corners, and adds the same noise to each channel."""
    width, height = image.size
    left, top = (width - width / ZOOM) / 2, (height - height / ZOOM) / 2
    zoomed = image.convert("RGB").resize(image.size, Image.Resampling.BILINEAR, (left, top, width - left, height - top))
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    light = 1 - VIGNETTE * (x**2 + y**2) / 2
    noise = np.random.default_rng(seed).normal(0, NOISE, light.shape)
    levels = (0.15 + 0.45 * (np.asarray(zoomed) / 255) ** 1.8) * light[..., None] + noise[..., None]
    return Image.fromarray(np.round(255 * levels.clip(0, 1)).astype(np.uint8))


def main(source: Path, destination: Path) -> None:
    for path in sorted(source.rglob("*")):
        if path.suffix.lower() in Image.registered_extensions():
            name = path.relative_to(source)
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            copy = second_camera(Image.open(path), zlib.crc32(name.as_posix().encode()))
            copy.save(destination / name.with_suffix(".png"))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
