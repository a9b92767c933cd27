"""Times the model of docs/examples/llama.py beside transformers, with the same weights and type."""

import argparse
import copy
import runpy
import statistics
import time
from pathlib import Path
from typing import Any

import portile
import torch
import transformers
from document import Document, choose_device, new_document, publish, require_new_file
from run import UNRECOGNISABLE_ERROR, Row, blank_row
from workloads import Case, Work

Llama = runpy.run_path(str(Path(__file__).resolve().parents[2] / "docs/examples/llama.py"))["Llama"]

DTYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RANDOM_MODEL = "random-1b"
LLAMA_3_2_1B = {
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
    "rope_parameters": {
        "rope_type": "llama3",
        "rope_theta": 500000.0,
        "factor": 32.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    },
}
CONTEXT, NEW_TOKENS = 128, 32  # in decoding
PAUSE_S = 0.05  # for the other side's threads to stop spinning
LEAST_BOUND = 1e-4  # on the logits' error; in 16 bits, twice that of transformers


class Clock:
    """Notes when each token reaches the host. transformers takes it for a streamer."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, tokens: object) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


class Ours:
    name, kernel = "portile", "llama.py"

    def __init__(self, model: Any, capacity: int, dtype: str, device: str) -> None:
        weights = {name: x.detach().cpu() for name, x in model.named_parameters()}
        self.model = Llama(model.config.to_dict(), weights, capacity, DTYPES[dtype], device)

    def generate(self, prompt: list[int], count: int, clock: Clock) -> None:
        for token in self.model.generate(prompt, count):
            clock.put(token)

    def logits(self, tokens: list[int], cached: int) -> Any:
        if cached:
            self.model.forward(tokens[:cached], 0)
        return self.model.forward(tokens[cached:], cached).torch()


class Theirs:
    name = "transformers"

    def __init__(self, model: Any) -> None:
        self.model, self.kernel = model, f"generate, {model.config._attn_implementation}"
        model.generation_config.eos_token_id = None

    def as_batch(self, tokens: list[int]) -> torch.Tensor:
        return torch.tensor([tokens], device=self.model.device)

    def generate(self, prompt: list[int], count: int, clock: Clock) -> None:
        ids = self.as_batch(prompt)
        options = {"max_new_tokens": count, "do_sample": False, "streamer": clock}
        self.model.generate(ids, attention_mask=torch.ones_like(ids), **options)

    def logits(self, tokens: list[int], cached: int) -> Any:
        with torch.no_grad():
            past = self.model(self.as_batch(tokens[:cached])).past_key_values if cached else None
            step = self.model(
                self.as_batch(tokens[cached:]), past_key_values=past, logits_to_keep=1
            )
        return step.logits[0, -1].cpu()


def load(name: str, dtype: str, device: torch.device) -> Any:
    maker, torch_dtype = transformers.AutoModelForCausalLM, getattr(torch, DTYPES[dtype])
    if name != RANDOM_MODEL:
        return maker.from_pretrained(name, dtype=torch_dtype).to(device)
    with device:
        return maker.from_config(transformers.LlamaConfig(**LLAMA_3_2_1B), dtype=torch_dtype).eval()


def describe(model: Any, dtype: str, cached: int, new: int) -> Work:
    """`new` tokens after `cached` others. Only the last one's logits are made."""
    config, weights = model.config, model.model.layers.parameters()
    in_layers, in_head = sum(x.numel() for x in weights), model.lm_head.weight.numel()
    head_values = config.num_hidden_layers * config.head_dim
    pairs = new * cached + new * (new + 1) // 2
    flops = 2 * (new * in_layers + in_head) + 4 * pairs * config.num_attention_heads * head_values
    in_cache = 2 * (cached + new) * config.num_key_value_heads * head_values
    size = (in_layers + in_head + in_cache) * model.dtype.itemsize
    shape = f"tokens={new} cached={cached} parameters={model.num_parameters() / 1e6:.0f}M"
    return Work("model", dtype, shape, flops, size, alpha=1, is_causal=True, operands=[])


def milliseconds(side: Ours | Theirs, prompt: list[int], steps: int) -> float:
    """For each of the steps after the first token, or with no steps until that token."""
    time.sleep(PAUSE_S)
    clock, start = Clock(), time.perf_counter()
    side.generate(prompt, 1 + steps, clock)
    first, last = clock.times[-1 - steps], clock.times[-1]
    return 1e3 * ((last - first) / steps if steps else first - start)


def compare(
    sides: list[Ours | Theirs], blank: Row, prompt: list[int], steps: int, rounds: int
) -> list[Row]:
    """The sides alternate, after a round that isn't counted."""
    times = [[milliseconds(side, prompt, steps) for side in sides] for _ in range(1 + rounds)]
    return [
        blank
        | {"implementation": side.name, "kernel": side.kernel, "ms": statistics.median(own)}
        | {"ms_min": min(own), "ms_max": max(own), "rounds": rounds, "calls_per_round": steps or 1}
        for side, own in zip(sides, zip(*times[1:], strict=True), strict=True)
    ]


def judge(rows: list[Row], logits: list[torch.Tensor], exact: torch.Tensor) -> None:
    ours, theirs = (float((got - exact).norm() / exact.norm()) for got in logits)
    for row, error in zip(rows, (ours, theirs), strict=True):
        row["rel_error"] = error if error < float("inf") else None
        bound = max(2 * theirs, LEAST_BOUND) if row is rows[0] else UNRECOGNISABLE_ERROR
        if not error <= bound:
            row.update(status="wrong", note=f"the logits' error is above the bound of {bound:.1e}")


def run(options: argparse.Namespace) -> Document:
    device = choose_device(options.device)
    is_gpu = device.type == "cuda"
    dtype = options.dtype or ("bf16" if is_gpu else "f32")
    length = options.prompt or (4096 if is_gpu else 512)
    if length < 1 or options.rounds < 1:
        raise ValueError("--prompt and --rounds must be positive")
    our_device = options.portile_device or (torch.cuda.get_device_name(device) if is_gpu else "cpu")

    torch.manual_seed(2026)
    model = load(options.model or (RANDOM_MODEL if is_gpu else SMALL_MODEL), dtype, device)
    capacity = max(length, CONTEXT + NEW_TOKENS)
    sides: list[Ours | Theirs] = [Ours(model, capacity, dtype, our_device), Theirs(model)]
    wider = Theirs(copy.deepcopy(model).to(torch.float64 if dtype == "f32" else torch.float32))

    document = new_document(device)
    peer = {"name": "transformers", "version": transformers.__version__}
    document["machine"]["peers"].insert(0, document["machine"]["peers"][0] | peer)
    document["machine"]["portile_version"] = portile.__version__
    for name, tokens, steps in ("llama-decode", CONTEXT, NEW_TOKENS), ("llama-prompt", length, 0):
        prompt = torch.randint(model.config.vocab_size, (tokens,)).tolist()
        work = describe(model, dtype, *((tokens + steps // 2, 1) if steps else (0, tokens)))
        blank = blank_row(Case(name, "full", work, is_sparse=False), device)
        rows = compare(sides, blank, prompt, steps, options.rounds)
        cached = tokens - 1 if steps else 0
        judge(rows, [side.logits(prompt, cached) for side in sides], wider.logits(prompt, 0))
        document["results"] += rows
    return document


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 bench/pytorch/model.py", description=__doc__)
    option = parser.add_argument
    option("--device", help="cpu, cuda or cuda:N (default: cuda if PyTorch has it, else cpu)")
    option("--portile-device", metavar="NAME", help="(default: the same hardware)")
    option(
        "--model", help=f"a folder or hub name (default: {SMALL_MODEL}; on a GPU, {RANDOM_MODEL})"
    )
    option("--dtype", choices=DTYPES, help="(default: f32; on a GPU, bf16)")
    option("--prompt", type=int, metavar="TOKENS", help="(default: 512; on a GPU, 4096)")
    option("--rounds", type=int, default=5, help="(default: 5)")
    option("--json", action="store_true", help="print JSON in place of the table")
    option("--output", type=Path, metavar="FILE", help="also write the JSON to this new file")
    options = parser.parse_args()
    try:
        require_new_file(options.output)
        document = run(options)
        publish(document, options.json, options.output)
    except (ValueError, OSError, portile.Error) as error:
        parser.error(str(error))
    return int(any(row["status"] != "ok" for row in document["results"]))


if __name__ == "__main__":
    raise SystemExit(main())
