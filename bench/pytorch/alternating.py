"""Times gelu(x @ w) in a loop, with PyTorch's product and with Portile's, on the same threads."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import portile
import torch

ROUNDS = 15
SECONDS_A_ROUND = 0.1


def seconds_a_turn(product: Callable[[], Any]) -> float:
    start, turns = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SECONDS_A_ROUND:
        torch.nn.functional.gelu(product())
        turns += 1
    return elapsed / turns


def compare(rows: int, width: int) -> str:
    x, w = torch.randn(rows, width), torch.randn(width, width) / width**0.5
    products = [lambda: x @ w, lambda: portile.matmul(x, w, device="cpu")]
    torch.testing.assert_close(products[1](), products[0](), rtol=1e-4, atol=1e-4)
    rounds = [[seconds_a_turn(product) for product in products] for _ in range(ROUNDS)]
    alone, mixed = (statistics.median(times) for times in zip(*rounds, strict=True))
    return (
        f"{rows:>5} x {width:<5} PyTorch alone {alone * 1e3:7.3f} ms   "
        f"with Portile {mixed * 1e3:7.3f} ms   ratio {alone / mixed:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2, help="for torch.set_num_threads")
    torch.set_num_threads(parser.parse_args().threads)
    for rows, width in (128, 256), (256, 512), (512, 768), (1024, 1024):
        print(compare(rows, width), flush=True)


if __name__ == "__main__":
    main()
