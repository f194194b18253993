"""Times whole processes on video, ours and the peer's. One JSON line a measurement.

Usage: python video.py MONITOR   (FEWSHOT_DATA holds `flames`; ffmpeg is on the path)

The peer answers each frame with ResNet-18 at 224 px, the quickest network that is accurate on the flames. It runs in
OpenVINO as that comes, while OpenCV decodes. Its time leaves out its start, and ours does not.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import openvino
import timm
import torch

# The training table and the flags of each model.
MODELS = {
    "stability": ("stability", []),
    "conditions": ("conditions", []),
    "fuel": ("fuel", ["--quantity"]),
    "stability in single frames": ("stability", ["--window", "0"]),
}
FRAMES = 1800


def compile_peer() -> openvino.CompiledModel:
    network = timm.create_model("resnet18", num_classes=0).eval()
    converted = openvino.convert_model(network, example_input=torch.zeros(1, 3, 224, 224), input=[1, 3, 224, 224])
    steps = openvino.preprocess.PrePostProcessor(converted)
    frame = steps.input()
    frame.tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    frame.model().set_layout(openvino.Layout("NCHW"))
    frame.preprocess().convert_element_type(openvino.Type.f32).reverse_channels().mean(115).scale(58)
    return openvino.Core().compile_model(steps.build(), "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})


def time_peer(peer: openvino.CompiledModel, video: Path) -> float:
    requests, head = openvino.AsyncInferQueue(peer), np.ones((512, 6), np.float32)
    requests.set_callback(lambda request, _: np.argmax(request.get_output_tensor().data @ head))
    capture, start = cv2.VideoCapture(str(video)), time.perf_counter()
    while capture.grab():
        requests.start_async(cv2.resize(capture.retrieve()[1], (224, 224))[np.newaxis])
    requests.wait_all()
    return time.perf_counter() - start


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout + done.stderr


def time_ours(*command: str | Path) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def footage(flames: Path, size: str, frames: int, work: Path) -> Path:
    """The first clips, joined and encoded again as H.264."""
    listing, video = work / "clips.txt", work / f"{size}-{frames}.mp4"
    listing.write_text("".join(f"file '{clip}'\n" for clip in sorted(flames.glob("clips/*.mp4"))))
    source = ["-f", "concat", "-safe", "0", "-i", str(listing)]
    run("ffmpeg", *source, "-s", size, "-frames:v", str(frames), "-c:v", "libx264", "-preset", "veryfast", video)
    return video


def report(work: str, **figures: float) -> None:
    for peer, figure in figures.items():
        print(json.dumps({"work": f"video {work}", "peer": peer, "ms": figure}), flush=True)


def main(monitor: str, flames: Path, work: Path) -> None:
    for name, (table, flags) in MODELS.items():
        run(monitor, "train", flames / f"{table}-train.csv", *flags, "--out", work / name)
    peer, first = compile_peer(), next(iter(MODELS))
    for size, names in [("720x480", list(MODELS)), ("320x240", [first]), ("1920x1080", [first])]:
        video = footage(flames, size, FRAMES, work)
        theirs = time_peer(peer, video) * 1e3 / FRAMES
        for name in names:
            for command in ["predict", "watch"]:
                ours = time_ours(monitor, command, work / name, video) * 1e3 / FRAMES
                report(f"{command} {size}, {name}", ours=ours, openvino=theirs)
    short = footage(flames, "720x480", FRAMES // 5, work)
    for name in MODELS:
        counts = re.findall(r"(\d+) dropped", run(monitor, "watch", "--live", work / name, *[short] * 4))
        report(f"frames dropped of {4 * FRAMES // 5} by four live sources, {name}", ours=sum(map(int, counts)))


if __name__ == "__main__":
    if len(sys.argv) != 2 or "FEWSHOT_DATA" not in os.environ:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], Path(os.environ["FEWSHOT_DATA"]).resolve() / "flames", Path(folder))
