"""Makes a Fixed-Point GAN's or StarGAN's checkpoint a translator for `export.py`. In your `models.py`:

from fixed_point_gan import Translator
from model import Generator                # the file that you trained with, beside `models.py`

def translator(checkpoint):
    return Translator(Generator(64, 2, 6), checkpoint, label=[1, 0])
"""

from collections.abc import Sequence
from pathlib import Path

import torch


class Translator(torch.nn.Module):
    """Takes images from 0 to 1 to the source camera, whose domain vector in training was `label`.

    Fixed-Point GAN's generator gives a change to its input. StarGAN's gives the image itself: set `adds=False`.
    """

    def __init__(self, generator: torch.nn.Module, checkpoint: Path, label: Sequence[float], adds: bool = True) -> None:
        super().__init__()
        generator.load_state_dict(torch.load(checkpoint, map_location="cpu"))
        self.generator, self.label, self.adds = generator, torch.tensor(label, dtype=torch.float32), adds

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        signed = images * 2 - 1
        output = self.generator.to(images.device)(signed, self.label.to(images.device).expand(len(images), -1))
        return ((torch.tanh(signed + output) if self.adds else output) + 1) / 2
