"""docs/examples/llama.py on tiny random models. pretrained.py has a real one."""

import json
import runpy
import sys

import numpy as np
import pytest
from support import ROOT, run_code, run_python
from tiny_llama import CONFIG, LLAMA3, random_weights, save

pytest.importorskip("safetensors")
pytest.importorskip("tokenizers")
EXAMPLE = ROOT / "docs/examples/llama.py"
Llama = runpy.run_path(EXAMPLE)["Llama"]
TOKENS = np.random.default_rng(0).integers(0, CONFIG["vocab_size"], 40).tolist()


def logits_of_transformers(config, tokens):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(**json.loads(json.dumps(config)))
    )
    weights = {name: x.astype(np.float32) for name, x in random_weights(config).items()}
    model.load_state_dict({name: torch.from_numpy(x) for name, x in weights.items()}, strict=False)
    return model(torch.tensor([tokens])).logits[0].detach().numpy()


@pytest.mark.parametrize(
    "changes", [{}, {"tie_word_embeddings": True, "num_key_value_heads": 4, "rope_scaling": LLAMA3}]
)
@pytest.mark.parametrize(("dtype", "bound"), [("float32", 1e-5), ("bfloat16", 0.05)])
def test_a_sequence_in_pieces_has_the_logits_of_transformers(changes, dtype, bound):
    config = CONFIG | changes
    exact = logits_of_transformers(config, TOKENS)
    model = Llama(config, random_weights(config), len(TOKENS), dtype, "cpu")
    for start, end in (0, 20), (20, 21), (21, 39), (39, 40):
        got = model.forward(TOKENS[start:end], start).numpy()
        assert np.linalg.norm(got - exact[end - 1]) < bound * np.linalg.norm(exact[end - 1])


@pytest.mark.parametrize(
    ("changes", "sentence"),
    [
        ({"model_type": "gemma"}, "needs model_type = llama, not gemma"),
        ({"hidden_act": "gelu"}, "needs hidden_act = silu"),
        ({"attention_bias": True}, "needs attention_bias = False"),
        ({"rope_scaling": {"type": "linear", "factor": 2}}, "rope scaling .*linear"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "rope scaling .*yarn"),
        ({"num_hidden_layers": 1}, "no use for the model's model.layers.1.input_layernorm"),
        ({"max_position_embeddings": 7}, "takes 7 tokens, not 8"),
    ],
)
def test_another_architecture_is_refused(changes, sentence):
    with pytest.raises(ValueError, match=sentence):
        Llama(CONFIG | changes, random_weights(CONFIG), 8, device="cpu")


@pytest.mark.parametrize(
    ("prompt", "sentence"), [([], "are none"), ([1] * 9, "don't fit"), ([1, 50], "bad token")]
)
def test_a_bad_prompt_is_refused(prompt, sentence):
    with pytest.raises(ValueError, match=sentence):
        next(Llama(CONFIG, random_weights(CONFIG), 8, device="cpu").generate(prompt, 1))


def test_the_command_reads_a_folder_and_needs_no_pytorch(tmp_path):
    tokens = list(Llama(CONFIG, random_weights(CONFIG), 9, device="cpu").generate([3, 4], 7))
    save(tmp_path, CONFIG | {"eos_token_id": [tokens[-1]]})
    (tmp_path / "torch.py").write_text("raise SystemExit('PyTorch was imported')")
    arguments = EXAMPLE, tmp_path, "t3 t4", "--device=cpu"
    path = f"{tmp_path}:{':'.join(sys.path)}"
    words = [f"t{token}" for token in (3, 4, *tokens[: tokens.index(tokens[-1])])]
    assert run_python(*arguments, PYTHONPATH=path).split() == words


@pytest.mark.parametrize(
    ("file", "text", "sentence"),
    [
        ("model-1.safetensors", "cut short", "header"),
        ("model.safetensors.index.json", '{"weight_map": {}}', "lacks 'model.embed_tokens.weight'"),
        ("tokenizer.json", "{", "Tokenizer"),
    ],
)
def test_the_command_refuses_a_damaged_file(file, text, sentence, tmp_path, monkeypatch, capsys):
    save(tmp_path, CONFIG)
    (tmp_path / file).write_text(text)
    monkeypatch.setattr(sys, "argv", ["llama.py", str(tmp_path), "t3", "--device=cpu"])
    with pytest.raises(SystemExit, match="2"):
        runpy.run_path(EXAMPLE, run_name="__main__")
    assert sentence in capsys.readouterr().err


def test_two_thousand_tokens_take_no_more_memory_or_programs(device, tmp_path):
    code = f"""
        import itertools, os, pathlib, runpy, sys
        sys.path.append("{ROOT}/tests/python")
        from tiny_llama import CONFIG, random_weights

        def state():
            status = pathlib.Path("/proc/self/status").read_text()
            return len(os.listdir("{tmp_path}")), int(status.split("VmRSS:")[1].split()[0])

        # With one head of keys, even two compute units come to split them.
        config = CONFIG | dict(num_hidden_layers=1, num_key_value_heads=1)
        model = runpy.run_path("{EXAMPLE}")["Llama"](config, random_weights(config), 2010)
        model.cache[...] = 0  # a page takes memory only once it is written
        tokens = model.generate([1, 2, 3], 2004)
        for count in 4, 2000:
            assert len(list(itertools.islice(tokens, count))) == count
            print(*state())
    """
    output = run_code(code, PORTILE_DEVICE=device, PORTILE_DUMP_DIR=str(tmp_path))
    programs, kibibytes, later_programs, later_kibibytes = map(int, output.split())
    assert later_programs == programs
    assert (programs > 0) == (device != "cpu")
    assert later_kibibytes - kibibytes < 1024  # one lost row a token would be twice that


def test_the_benchmark(tmp_path, monkeypatch, capsys):
    pytest.importorskip("transformers")
    save(tmp_path, CONFIG)
    output = tmp_path / "run.json"
    options = f"--model={tmp_path}", "--device=cpu", "--prompt=20", "--rounds=1"
    monkeypatch.syspath_prepend(ROOT / "bench/pytorch")
    monkeypatch.setattr(sys, "argv", ["model.py", *options, f"--output={output}"])
    assert runpy.run_path(ROOT / "bench/pytorch/model.py")["main"]() == 0
    rows = json.loads(output.read_text())["results"]
    assert [row["implementation"] for row in rows] == ["portile", "transformers"] * 2
    assert all(row["status"] == "ok" and 0 < row["rel_error"] < 1e-5 for row in rows)
    assert f"{rows[1]['ms'] / rows[0]['ms']:.2f}" in capsys.readouterr().out
