"""What PyTorch makes of the same weights and images, for `pytorch.rs`.

Usage: python reference.py TASK ARCHITECTURE IN.safetensors OUT.safetensors

TASK `features` runs a pretrained encoder. Any other names a loss, whose value and gradients are taken in f64 and, under
the prefix `f32.`, in f32.
Images are channels last, and convolution weights are [rows, columns, inputs, outputs].
"""

import sys
from collections.abc import Callable

import timm
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

Tensors = dict[str, Tensor]
TIMM = {"vgg16": "vgg16.tv_in1k", "resnet18": "resnet18.a1_in1k", "inception-v3": "inception_v3.tv_in1k"}
VGG_LAYERS = {"block1": 3, "block3": 15, "block5": 29, "pool5": 30}
WAYS = 3


def standardise(images: Tensor, config: dict[str, list[float]]) -> Tensor:
    return (images - torch.tensor(config["mean"])[:, None, None]) / torch.tensor(config["std"])[:, None, None]


@torch.inference_mode()
def features(architecture: str, images: Tensor) -> Tensors:
    maps: Tensors = {}
    if architecture == "dinov2-small":
        from transformers import AutoModel

        model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
        config = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
        output = model(standardise(images, config), output_hidden_states=True)
        inner = model.layernorm(output.hidden_states[6])
        return {"pooled": output.pooler_output, "block6": inner[:, 1:], "block6.cls": inner[:, 0].clone()}

    model = timm.create_model(TIMM[architecture], pretrained=True, num_classes=0).eval()
    layers = {
        "vgg16": {name: f"features.{place}" for name, place in VGG_LAYERS.items()},
        "resnet18": {name: name for name in ("layer1", "layer3")},
        "inception-v3": {name: name for name in ("Mixed_5d", "Mixed_6e", "Mixed_7c.branch_pool.conv")},
    }[architecture]
    for name, module in layers.items():

        def keep(_module: nn.Module, _input: Tensor, output: Tensor, name: str = name) -> None:
            maps[name] = output.permute(0, 2, 3, 1).clone()

        model.get_submodule(module).register_forward_hook(keep)
    return maps | {"pooled": model.forward_features(standardise(images, model.pretrained_cfg)).mean((2, 3))}


def encoder(architecture: str) -> tuple[nn.Module, Callable[[Tensor], Tensor]]:
    """The network, and the way from images to its last map."""
    if architecture in TIMM:
        model = timm.create_model(TIMM[architecture], pretrained=True).eval()
        return model, lambda images: model.forward_features(standardise(images, model.pretrained_cfg))
    if architecture == "vgg16-bn":
        layers = timm.create_model("vgg16_bn").features
    else:
        blocks = [
            (nn.Conv2d(c, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2)) for c in (3, 64, 64, 64)
        ]
        layers = nn.Sequential(*(layer for block in blocks for layer in block))
    return nn.ModuleDict({"features": layers}), layers


def loss(task: str, z: Tensor, weights: Tensors) -> Tensor:
    binary = functional.binary_cross_entropy_with_logits
    if task == "siamese-paper":
        anchors, positives, negatives = z[0::3], z[1::3], z[2::3]
        hidden = torch.cat([anchors - positives, anchors - negatives]).abs() @ weights["hidden.weight"]
        logits = ((hidden + weights["hidden.bias"]) @ weights["output.weight"] + weights["output.bias"]).flatten()
        return binary(logits, (torch.arange(len(logits)) < len(anchors)).to(z.dtype))
    if task == "siamese":
        z, labels = functional.normalize(z), torch.arange(WAYS).repeat_interleave(len(z) // WAYS)
        left, right = torch.triu_indices(len(z), len(z), 1)
        distances = ((z[left] - z[right]).abs() @ weights["similarity.weight"]).flatten()
        logits = 5 * weights["similarity.bias"].sum() - 10 / z.shape[1] ** 0.5 * distances
        same = labels[left] == labels[right]
        return (functional.softplus(-logits[same]).mean() + functional.softplus(logits[~same]).mean()) / 2
    support, queries = (functional.normalize(z) if task == "proto" else z).chunk(2)
    distances = torch.cdist(queries, support.unflatten(0, (WAYS, -1)).mean(1))
    labels = torch.arange(WAYS).repeat_interleave(len(queries) // WAYS)
    if task == "proto":
        return functional.cross_entropy(-10 * distances**2, labels)
    return functional.binary_cross_entropy((-distances).softmax(1), functional.one_hot(labels).to(z.dtype))


def gradients(task: str, architecture: str, images: Tensor, given: Tensors) -> Tensors:
    weights = {name: value.to(images.dtype, copy=True).requires_grad_() for name, value in given.items()}
    model, last_map = encoder(architecture)
    parameters = dict(model.to(images.dtype).named_parameters())
    shared = [name for name in weights if name in parameters]
    for name in shared:
        value = weights[name].detach()
        parameters[name].data = value.permute(3, 2, 0, 1).contiguous() if value.dim() == 4 else value
    maps = last_map(images)
    value = loss(task, maps.permute(0, 2, 3, 1).flatten(1) if task.endswith("paper") else maps.mean((2, 3)), weights)
    value.backward()
    found = {name: parameters.get(name, weight).grad for name, weight in weights.items()}
    result = {name: g.permute(2, 3, 1, 0) if g.dim() == 4 else g for name, g in found.items() if g is not None}
    return result | {"loss": value.detach()}


def main(task: str, architecture: str, source: str, target: str) -> None:
    given = load_file(source)
    images = given.pop("images").permute(0, 3, 1, 2).contiguous()
    if task == "features":
        result = features(architecture, images)
    else:
        result = gradients(task, architecture, images.double(), given)
        result |= {f"f32.{name}": value for name, value in gradients(task, architecture, images, given).items()}
    save_file({name: value.float().contiguous() for name, value in result.items()}, target)


if __name__ == "__main__":
    main(*sys.argv[1:])
