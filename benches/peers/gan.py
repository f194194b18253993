"""The small Fixed-Point GAN in PyTorch, to time beside ours."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH, SIDE, BATCH = 16, 32, 8


def normed(conv: nn.Conv2d | nn.ConvTranspose2d, relu: bool = True) -> nn.Module:
    # Group norm with a group for each channel is instance norm, and quicker on the CPU.
    return nn.Sequential(
        conv, nn.GroupNorm(conv.out_channels, conv.out_channels), nn.ReLU(True) if relu else nn.Identity()
    )


class Generator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        w = WIDTH
        down = [normed(nn.Conv2d(c, 2 * c, 4, 2, 1, bias=False)) for c in (w, 2 * w)]
        self.down = nn.Sequential(normed(nn.Conv2d(3, w, 7, 1, 3, bias=False)), *down)
        pairs = [[normed(nn.Conv2d(4 * w, 4 * w, 3, 1, 1, bias=False), r) for r in (True, False)] for _ in range(3)]
        self.residual = nn.ModuleList(nn.Sequential(*pair) for pair in pairs)
        up = [normed(nn.ConvTranspose2d(2 * c, c, 4, 2, 1, bias=False)) for c in (2 * w, w)]
        self.up = nn.Sequential(*up, nn.Conv2d(w, 1, 7, 1, 3, bias=False))

    def forward(self, images: Tensor, domains: Tensor) -> Tensor:
        maps = self.down(torch.cat([images, domains[:, :, None, None].expand(-1, -1, SIDE, SIDE)], 1))
        for block in self.residual:
            maps = maps + block(maps)
        return torch.tanh(images + self.up(maps))


def training_cycle() -> Callable[[], None]:
    """Two steps of the critic and one of the generator, batched as ours are."""
    widths = [1, WIDTH, 2 * WIDTH, 4 * WIDTH]
    body = nn.Sequential(*(m for a, b in zip(widths, widths[1:]) for m in (nn.Conv2d(a, b, 4, 2, 1), nn.LeakyReLU())))
    patches, domain = nn.Conv2d(4 * WIDTH, 1, 3, 1, 1, bias=False), nn.Conv2d(4 * WIDTH, 2, SIDE // 8, bias=False)
    generator, critic = Generator(), nn.ModuleList([body, patches, domain])
    networks = [network.to(memory_format=torch.channels_last) for network in (generator, critic)]
    optimisers = [torch.optim.Adam(network.parameters(), 4e-4, (0.5, 0.999), fused=True) for network in networks]
    real, domains = torch.rand(BATCH, 1, SIDE, SIDE) * 2 - 1, torch.eye(2).repeat(BATCH // 2, 1)

    def descend(which: int, loss: Tensor) -> None:
        optimisers[which].zero_grad()
        loss.backward(inputs=list(networks[which].parameters()))
        optimisers[which].step()

    def cycle() -> None:
        for _ in range(2):
            with torch.no_grad():
                fake = generator(real, 1 - domains)
            top = body(torch.cat([real, fake]))
            scores = patches(top)
            between = torch.lerp(fake, real, torch.rand(BATCH, 1, 1, 1)).requires_grad_()
            (slope,) = torch.autograd.grad(patches(body(between)).sum(), between, create_graph=True)
            penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
            classes = functional.cross_entropy(domain(top[:BATCH]).flatten(1), domains)
            descend(1, (scores[BATCH:] - scores[:BATCH]).mean() + 10 * penalty + classes)
        twice, wanted = real.repeat(2, 1, 1, 1), torch.cat([1 - domains, domains])
        fake = generator(twice, wanted)
        top, back = body(fake), generator(fake, domains.repeat(2, 1))
        classes = functional.cross_entropy(domain(top).flatten(1), wanted)
        identity = (fake[BATCH:] - real).abs().mean()
        descend(0, 2 * (classes - patches(top).mean() + 10 * (back - twice).abs().mean()) + 0.1 * identity)

    return cycle
