"""A Llama-style model that generates text, with its weights and cache on the device.

For each token, one index goes to the device and one row of logits comes back.

    pip install safetensors 'tokenizers<1' huggingface_hub ml_dtypes
    python3 llama.py HuggingFaceTB/SmolLM2-135M-Instruct "The capital of France is"
"""

import argparse
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  # gives NumPy, and so safetensors, the type bfloat16
import numpy as np
import portile
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from numpy.typing import NDArray
from portile import Tensor
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer

Config = Mapping[str, Any]

# With any other value, a model computes something that this file doesn't.
REQUIRED = {
    "model_type": "llama",
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "partial_rotary_factor": 1,
    "quantization_config": None,
}


def check(config: Config) -> None:
    for key, value in REQUIRED.items():
        if config.get(key, value) != value:
            raise ValueError(f"this example needs {key} = {value}, not {config[key]}")


def rotary_frequencies(config: Config, width: int) -> NDArray[Any]:
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    theta = rope.get("rope_theta") or config.get("rope_theta") or 10000
    frequencies: NDArray[Any] = float(theta) ** (-np.arange(0, width, 2) / width)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind not in ("default", "llama3") or rope.get("partial_rotary_factor", 1) != 1:
        raise ValueError(f"this example doesn't implement the rope scaling {rope}")
    if kind == "llama3":  # slows the pairs that made few turns in the original context
        turns = frequencies * rope["original_max_position_embeddings"] / (2 * np.pi)
        limits = rope["low_freq_factor"], rope["high_freq_factor"]
        frequencies *= np.interp(turns, limits, (1 / rope["factor"], 1))
    return frequencies


class Layer(NamedTuple):
    attention_norm: Tensor
    qkv: Tensor
    o: Tensor
    mlp_norm: Tensor
    gate: Tensor
    up: Tensor
    down: Tensor


# The checkpoint's arrays for each of those. Joining q, k and v saves two calls a layer.
PARTS = [
    ["input_layernorm"],
    ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    ["self_attn.o_proj"],
    ["post_attention_layernorm"],
    ["mlp.gate_proj"],
    ["mlp.up_proj"],
    ["mlp.down_proj"],
]


class Llama:
    """One sequence of up to `capacity` tokens. `weights` has the checkpoint's names."""

    def __init__(
        self,
        config: Config,
        weights: Mapping[str, Any],
        capacity: int,
        dtype: str = "float32",
        device: str | None = None,
    ) -> None:
        check(config)
        if capacity > (context := config.get("max_position_embeddings", 2048)):
            raise ValueError(f"the model takes {context} tokens, not {capacity}")
        self.dtype, self.device, self.capacity = dtype, device, capacity
        self.eps = config.get("rms_norm_eps", 1e-6)
        self.heads = config["num_attention_heads"]
        self.kv_heads = config.get("num_key_value_heads") or self.heads
        self.width = config.get("head_dim") or config["hidden_size"] // self.heads

        angles = np.arange(capacity)[:, None, None] * rotary_frequencies(config, self.width)
        self.cos = portile.to_device(np.cos(angles).astype(np.float32), device)
        self.sin = portile.to_device(np.sin(angles).astype(np.float32), device)

        unused = {name: x for name, x in weights.items() if not name.endswith(".inv_freq")}

        def load(*names: str) -> Tensor:
            parts = [unused.pop(f"{name}.weight") for name in names]
            joined = portile.empty((sum(map(len, parts)), *parts[0].shape[1:]), dtype, device)
            for part, end in zip(parts, np.cumsum([len(part) for part in parts]), strict=True):
                joined[end - len(part) : end] = part
            return joined

        self.embedding, self.norm = load("model.embed_tokens"), load("model.norm")
        is_tied = config.get("tie_word_embeddings") and "lm_head.weight" not in weights
        self.head = (self.embedding if is_tied else load("lm_head")).T
        self.layers = [
            Layer(*(load(*(f"model.layers.{i}.{name}" for name in names)).T for names in PARTS))
            for i in range(config["num_hidden_layers"])
        ]
        if unused:
            raise ValueError(f"this example has no use for the model's {min(unused)}")
        # In each layer, the keys' heads and then the values'.
        self.cache = self.empty(len(self.layers), 1, 2 * self.kv_heads, capacity, self.width)

    def empty(self, *shape: int) -> Tensor:
        return portile.empty(shape, self.dtype, self.device)

    def forward(self, tokens: Sequence[int], start: int) -> Tensor:
        """The float32 logits after `tokens`, which follow the cache's first `start`."""
        count, end, heads, kv_heads = len(tokens), start + len(tokens), self.heads, self.kv_heads
        if not 0 <= start < end <= self.capacity:
            raise ValueError(f"the tokens {start} to {end} are none, or don't fit the cache")
        x = portile.take(self.embedding, tokens)

        # All layers share these arrays and their views.
        cos, sin = self.cos[start:end], self.sin[start:end]
        normed, mixed = self.empty(*x.shape), self.empty(count, heads * self.width)
        qkv = self.empty(count, (heads + 2 * kv_heads) * self.width)
        gate, up = (self.empty(count, self.layers[0].up.shape[1]) for _ in range(2))
        qk = qkv.reshape(count, -1, self.width)[:, : heads + kv_heads]
        by_head = qkv.reshape(1, count, -1, self.width).swapaxes(1, 2)
        q, kv = by_head[:, :heads], by_head[:, heads:]
        mixed_by_head = mixed.reshape(1, count, heads, self.width).swapaxes(1, 2)

        for i, layer in enumerate(self.layers):
            portile.rms_norm(x, layer.attention_norm, eps=self.eps, out=normed)
            portile.matmul(normed, layer.qkv, out=qkv)
            portile.rotary(qk, cos, sin, out=qk)
            self.cache[i, :, :, start:end] = kv
            k, v = self.cache[i, :, :kv_heads, :end], self.cache[i, :, kv_heads:, :end]
            portile.attention(q, k, v, is_causal=True, query_offset=start, out=mixed_by_head)
            portile.matmul(mixed, layer.o, beta=1, out=x)

            portile.rms_norm(x, layer.mlp_norm, eps=self.eps, out=normed)
            portile.matmul(normed, layer.gate, activation="silu", out=gate)
            gate *= portile.matmul(normed, layer.up, out=up)
            portile.matmul(gate, layer.down, beta=1, out=x)

        last: Tensor = portile.rms_norm(x[-1], self.norm, eps=self.eps)
        return portile.matmul(last, self.head, out_dtype="float32")

    def generate(self, prompt: Sequence[int], count: int) -> Iterator[int]:
        """The likeliest token, `count` times."""
        tokens, start = prompt, 0
        for _ in range(count):
            logits = self.forward(tokens, start).numpy()
            if not np.isfinite(logits).all():
                raise ValueError("the logits aren't finite: a bad token, or too narrow a type")
            tokens, start = [int(logits.argmax())], start + len(tokens)
            yield tokens[0]


def fetch(model: str, file: str) -> Path:
    return Path(model, file) if Path(model).is_dir() else Path(hf_hub_download(model, file))


def read_model(model: str) -> tuple[Config, dict[str, Any]]:
    config = json.loads(fetch(model, "config.json").read_bytes())
    check(config)  # before a long download
    try:
        index = json.loads(fetch(model, "model.safetensors.index.json").read_bytes())
        files = set(index["weight_map"].values())
    except (FileNotFoundError, EntryNotFoundError):
        files = {"model.safetensors"}
    return config, {name: x for file in files for name, x in load_file(fetch(model, file)).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Continues a text with a Llama-style model.")
    parser.add_argument("model", help="a folder, or a name on the Hugging Face Hub")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=32, help="the most to generate")
    parser.add_argument("--dtype", choices=("float32", "float16", "bfloat16"), default="float32")
    parser.add_argument("--device", help="a name from portile.devices() (default: the best)")
    options = parser.parse_args()
    try:
        config, weights = read_model(options.model)
        tokenizer = Tokenizer.from_buffer(fetch(options.model, "tokenizer.json").read_bytes())
        tokenizer.no_truncation()
        tokenizer.no_padding()
        prompt = tokenizer.encode(options.prompt).ids
        model = Llama(config, weights, len(prompt) + options.tokens, options.dtype, options.device)
        del weights
        ends = np.atleast_1d(config.get("eos_token_id", [])).tolist()
        new = takewhile(lambda token: token not in ends, model.generate(prompt, options.tokens))
        print(tokenizer.decode([*prompt, *new]))
    except KeyError as error:
        parser.error(f"the model lacks {error}")
    except (OSError, ValueError, SafetensorError, portile.Error) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
