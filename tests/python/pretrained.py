"""Real weights against eager attention. It downloads them, so pytest runs it only by name."""

import functools
import re
import runpy
import shlex

import portile
import pytest
import torch
from support import ROOT, run_python
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPTS = [
    "The capital of France is",
    "Hello",
    "A long time ago, in a small village by the sea, " * 5 + "there lived",
]


def run(model, batch):
    """The logits of the prompts' own tokens, the greedy tokens, and the logits of each step."""
    is_token = batch["attention_mask"].bool()
    with torch.no_grad():
        logits = model(**batch, position_ids=(is_token.cumsum(1) - 1).clamp(min=0)).logits
    assert logits.isfinite().all()
    generated = model.generate(
        **batch, max_new_tokens=6, do_sample=False, output_logits=True, return_dict_in_generate=True
    )
    return logits[is_token], generated.sequences, torch.stack(generated.logits)


@functools.cache
def load(name):
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    assert batch["attention_mask"][:, 0].tolist() == [0, 0, 1]
    model = AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation="eager"
    )
    return model, batch, run(model, batch)


@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_left_padded_batches_give_eagers_logits_and_tokens(name, device, monkeypatch):
    model, batch, (logits, tokens, step_logits) = load(name)
    portile.transformers.register(device)
    model.set_attn_implementation("portile")
    calls = []

    def attention(*tensors, **options):
        calls.append((options["device"], options["is_causal"], options["mask"].shape[2]))
        return portile.attention(*tensors, **options)

    monkeypatch.setattr("portile._transformers_attention.attention", attention)
    got_logits, got_tokens, got_step_logits = run(model, batch)
    assert calls == [(device, True, 1)] * model.config.num_hidden_layers * (1 + len(step_logits))
    for got, expected in (got_logits, logits), (got_step_logits, step_logits):
        assert (got - expected).abs().max() < 5e-5 * expected.abs().max()
    assert torch.equal(got_tokens, tokens)


def test_the_manuals_program(capsys):
    manual = (ROOT / "docs/transformers.md").read_text(encoding="utf-8")
    code, output = re.search(r"```python\n(.*?)```.*?```text\n(.*?)```", manual, re.S).groups()
    exec(code, {})
    assert capsys.readouterr().out == output


LLAMA = "HuggingFaceTB/SmolLM2-135M-Instruct"
example = runpy.run_path(ROOT / "docs/examples/llama.py")


def test_the_llama_example_gives_eagers_logits_and_tokens(device):
    _, batch, (_, tokens, step_logits) = load(LLAMA)
    prompt, expected = batch["input_ids"][-1].tolist(), step_logits[-1, -1]
    new = tokens[-1, len(prompt) :].tolist()
    config, weights = example["read_model"](LLAMA)
    model = example["Llama"](config, weights, len(prompt) + len(new), device=device)
    assert list(model.generate(prompt, len(new))) == new
    got = model.forward(new[-2:-1], len(prompt) + len(new) - 2).torch()
    assert (got - expected).abs().max() < 5e-5 * expected.abs().max()


def test_the_manuals_command():
    manual = (ROOT / "docs/llama.md").read_text(encoding="utf-8")
    command, output = re.search(r"python3 (.*?)\n```.*?```text\n(.*?)```", manual, re.S).groups()
    path, *arguments = shlex.split(command)
    assert run_python(ROOT / path, *arguments, PORTILE_DEVICE="cpu") == output
