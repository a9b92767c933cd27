"""A tiny random Llama checkpoint."""

import json

import ml_dtypes
import numpy as np

CONFIG = {
    "model_type": "llama",
    "vocab_size": 50,
    "hidden_size": 48,
    "intermediate_size": 72,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
    "tie_word_embeddings": False,
}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


def random_weights(config):
    hidden, inner, vocabulary = (config[f"{x}_size"] for x in ("hidden", "intermediate", "vocab"))
    q, kv = (config[f"num_{x}_heads"] * config["head_dim"] for x in ("attention", "key_value"))
    layer = {
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (q, hidden),
        "self_attn.k_proj": (kv, hidden),
        "self_attn.v_proj": (kv, hidden),
        "self_attn.o_proj": (hidden, q),
        "post_attention_layernorm": (hidden,),
        "mlp.gate_proj": (inner, hidden),
        "mlp.up_proj": (inner, hidden),
        "mlp.down_proj": (hidden, inner),
    }
    shapes = {"model.embed_tokens": (vocabulary, hidden), "model.norm": (hidden,)}
    for i in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{i}.{name}": shape for name, shape in layer.items()}
    if not config["tie_word_embeddings"]:
        shapes["lm_head"] = vocabulary, hidden
    random = np.random.default_rng(0)

    def draw(shape):
        values = (len(shape) == 1) + random.standard_normal(shape) / shape[-1] ** 0.5
        return values.astype(ml_dtypes.bfloat16)

    return {f"{name}.weight": draw(shape) for name, shape in shapes.items()}


def save(folder, config):
    """The words are t0, t1 and so on."""
    from safetensors.numpy import save_file
    from tokenizers import Tokenizer, models, pre_tokenizers

    (folder / "config.json").write_text(json.dumps(config))
    weights = random_weights(config)
    files = {name: f"model-{i % 2}.safetensors" for i, name in enumerate(weights)}
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    for file in set(files.values()):
        save_file({name: x for name, x in weights.items() if files[name] == file}, folder / file)
    tokenizer = Tokenizer(models.WordLevel({f"t{i}": i for i in range(config["vocab_size"])}, "t0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
