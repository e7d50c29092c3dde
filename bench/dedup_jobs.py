"""The PyTorch jobs of bench/dedup.py. Each prints JSON: its times in seconds, and its result."""

import argparse
import importlib
import json
import statistics
import time
from typing import Any

import torch

WARM_UP_STEPS = 5

# The last is pinned too, and written by one thread as a DataLoader's batches are. The others are
# written by OpenMP's threads, which then spin on all cores for some milliseconds.
BATCH_KINDS = ("pageable", "pinned", "loader")


def generate_with_offloaded_weights(device: str, steps: int, is_tiny: bool) -> dict[str, Any]:
    """GPT-2 medium under Accelerate's cpu_offload, which uploads every weight for every token."""
    accelerate = importlib.import_module("accelerate")
    transformers = importlib.import_module("transformers")
    torch.manual_seed(1)
    config = transformers.GPT2Config(
        n_embd=64 if is_tiny else 1024, n_layer=2 if is_tiny else 24, n_head=16
    )
    # Drawing the weights on the CPU would take far longer than a real job takes to load them.
    with torch.device(device):
        model = transformers.GPT2LMHeadModel(config).eval().cpu()
    accelerate.cpu_offload(model, execution_device=torch.device(device))
    tokens = torch.arange(16, device=device).unsqueeze(0)
    started = time.perf_counter()
    with torch.no_grad():
        for _ in range(steps):
            scores = model(tokens).logits[:, -1]
            tokens = torch.cat([tokens, scores.argmax(dim=-1, keepdim=True)], dim=1)
    result = [tokens.tolist(), scores.sum().item()]
    return {"times": {"all tokens": time.perf_counter() - started}, "result": result}


def rewrite(batch: torch.Tensor, on_all_cores: bool) -> None:
    if on_all_cores:
        batch.add_(0.001)
    else:
        batch.numpy()[...] += 0.001


def train_resnet(device: str, steps: int, is_tiny: bool) -> dict[str, Any]:
    """ResNet-50 in bfloat16, on batches of 256 float32 images that differ in every step."""
    torchvision = importlib.import_module("torchvision")
    torch.manual_seed(1)
    torch.backends.cudnn.benchmark = True
    model = torchvision.models.resnet50().to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    images = torch.randn(2, 3, 32, 32) if is_tiny else torch.randn(256, 3, 224, 224)
    sources = {name: images + index for index, name in enumerate(BATCH_KINDS)}
    for name in BATCH_KINDS[1:] if device == "cuda" else ():
        sources[name] = sources[name].pin_memory()
    times: dict[str, list[float]] = {name: [] for name in sources}
    for _ in range(WARM_UP_STEPS + steps):
        for name, batch in sources.items():
            rewrite(batch, on_all_cores=name != "loader")
            labels = torch.randint(1000, (len(batch),))
            started = time.perf_counter()
            on_gpu = batch.to(device, non_blocking=True)
            wanted = labels.to(device, non_blocking=True)
            with torch.autocast(device, torch.bfloat16):
                scores = model(on_gpu.contiguous(memory_format=torch.channels_last))
                loss = torch.nn.functional.cross_entropy(scores, wanted)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            is_finite = bool(loss.isfinite().item())
            times[name].append(time.perf_counter() - started)
    medians = {f"{name} step": statistics.median(it[WARM_UP_STEPS:]) for name, it in times.items()}
    return {"times": medians, "result": is_finite}


def main() -> None:
    jobs = {"offload": generate_with_offloaded_weights, "resnet": train_resnet}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("steps", type=int)
    parser.add_argument("--tiny", action="store_true", help="a tiny model or batch")
    parser.add_argument("--device", default="cuda", choices=("cuda", "cpu"))
    arguments = parser.parse_args()
    print(json.dumps(jobs[arguments.job](arguments.device, arguments.steps, arguments.tiny)))


if __name__ == "__main__":
    main()
