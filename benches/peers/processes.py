"""Times whole processes, ours and the peers', and takes their peak memory. One JSON line a measurement.

Usage: python processes.py MONITOR   (FEWSHOT_DATA holds `steel` and `infrared`; Linux only)
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# The least that a PyTorch program can do: no images are read.
TORCH_TRAINING = """
import torch, torchvision
model = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"], True).to(memory_format=torch.channels_last)
adam = torch.optim.Adam(model.parameters(), 1e-5, fused=True)
for _ in range(4):
    adam.zero_grad()
    model(torch.randn(70, 3, 84, 84).to(memory_format=torch.channels_last)).sum().backward()
    adam.step()
"""
TORCH_INFERENCE = """
import sys, torch, torchvision
model = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"]).eval()
with torch.inference_mode():
    model(torch.randn(int(sys.argv[1]), 3, 84, 84))
"""


def run(*command: str | Path) -> tuple[float, float]:
    """The wall time in milliseconds and the peak memory in megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command} failed")
    return (time.perf_counter() - start) * 1e3, usage.ru_maxrss * 1024 / 1e6


def report(work: str, unit: str, ours: float, peer: str, theirs: float) -> None:
    for name, figure in (("ours", ours), (peer, theirs)):
        print(json.dumps({"work": f"process {work}", "peer": name, unit: figure}), flush=True)


def whole_job(monitor: str, source: Path, encoder: str, work: Path) -> None:
    """A folder to a trained model to 1,000 predictions, against the most accurate peer on that set."""
    data, model = work / source.name, work / "fast"
    for file in sorted((source / "test").glob("*/*"), key=lambda file: file.name)[:1000]:
        (data / "test" / file.parent.name).mkdir(parents=True, exist_ok=True)
        (data / "test" / file.parent.name / file.name).symlink_to(file)
    (data / "train").symlink_to(source / "train")
    ours = run(monitor, "train", data / "train", "--preset", "fast", "--out", model)[0]
    ours += run(monitor, "predict", model, data / "test")[0]
    theirs = run(sys.executable, Path(__file__).with_name("accuracy.py"), data, encoder)[0]
    report(f"folder to 1,000 predictions, {source.name}", "ms", ours, f"pytorch {encoder}", theirs)


def main(monitor: str, data: Path, work: Path) -> None:
    whole_job(monitor, data / "steel", "resnet18", work)
    whole_job(monitor, data / "infrared", "dinov2-small", work)

    model, train = work / "vgg16", data / "steel/train"
    ours = run(monitor, "train", train, "--preset", "paper", "--epochs", "1", "--out", model)[1]
    theirs = run(sys.executable, "-c", TORCH_TRAINING)[1]
    report("peak megabytes, training vgg16-bn", "megabytes", ours, "pytorch", theirs)

    run(monitor, "train", train, "--preset", "paper", "--encoder", "vgg16", "--epochs", "0", "--out", model)
    frame = min(train.glob("*/*"))
    times, peaks = zip(*(run(monitor, "predict", model, frame) for _ in range(9)))
    their_time, their_peak = run(sys.executable, "-c", TORCH_INFERENCE, "1")
    report("start to first prediction and exit, vgg16", "ms", statistics.median(times), "pytorch", their_time)
    report("peak megabytes, one frame, vgg16", "megabytes", max(peaks), "pytorch", their_peak)
    ours, theirs = run(monitor, "predict", model, train)[1], run(sys.executable, "-c", TORCH_INFERENCE, "16")[1]
    report("peak megabytes, a folder, vgg16", "megabytes", ours, "pytorch", theirs)


if __name__ == "__main__":
    if len(sys.argv) != 2 or "FEWSHOT_DATA" not in os.environ:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], Path(os.environ["FEWSHOT_DATA"]).resolve(), Path(folder))
