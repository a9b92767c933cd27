"""Tiny random models against their eager attention. pretrained.py has real weights."""

import copy

import portile
import pytest
from support import run_code

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
masking = pytest.importorskip("transformers.masking_utils")

# Large weights make attention sharp, so that a wrong mask or cap shows.
SIZES = {
    "vocab_size": 64,
    "hidden_size": 64,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
}
GROUPED = SIZES | {"num_key_value_heads": 2, "head_dim": 16}
WINDOWED = GROUPED | {"sliding_window": 5}
EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 1}
CONFIGS = {
    "gpt2": SIZES | {"scale_attn_by_inverse_layer_idx": True},
    "llama": GROUPED,
    "mistral": WINDOWED,
    "gemma2": WINDOWED | {"attn_logit_softcapping": 1.0, "query_pre_attn_scalar": 9},
    "gpt_oss": WINDOWED | EXPERTS,
    "qwen3": WINDOWED | {"use_sliding_window": True, "max_window_layers": 1},
    "llama4_text": GROUPED | EXPERTS | {"attention_chunk_size": 5, "intermediate_size_mlp": 32},
    "bloom": SIZES,
    "bert": SIZES,
    "modernbert": SIZES | {"local_attention": 6, "cls_token_id": 1, "sep_token_id": 2},
    "bart": SIZES | {"decoder_layers": 2, "decoder_attention_heads": 4, "init_std": 0.2},
    "t5": SIZES | {"d_kv": 16, "d_ff": 32, "num_decoder_layers": 2, "decoder_start_token_id": 1},
    "vit": SIZES | {"image_size": 16, "patch_size": 4},
}
DECODERS = ["gpt2", "llama", "mistral", "gemma2", "gpt_oss", "qwen3"]

TOKENS = torch.randint(3, 64, (3, 13), generator=torch.Generator().manual_seed(0))
IS_TOKEN = torch.arange(13) >= torch.tensor([[0], [3], [11]])
LEFT_PADDED = {"input_ids": TOKENS, "attention_mask": IS_TOKEN.long()}
RIGHT_PADDED = {"input_ids": TOKENS, "attention_mask": IS_TOKEN.flip(1).long()}


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """The options of each call that reaches portile.attention."""
    portile.transformers.register("cpu")
    seen = []

    def attention(q, k, v, **options):
        seen.append(options | {"kv_heads": k.shape[1]})
        return portile.attention(q, k, v, **options)

    monkeypatch.setattr("portile._transformers_attention.attention", attention)
    return seen


def models(family, auto="AutoModelForCausalLM", **changes):
    """The same model with our attention, and with eager attention."""

    def make(name):
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(family, **CONFIGS[family] | changes)
        return getattr(transformers, auto).from_config(config, attn_implementation=name).eval()

    return make("portile"), make("eager")


def assert_close(got, expected, bound=2e-5):
    assert got.shape == expected.shape
    assert (got - expected).norm() <= bound * expected.norm()


@torch.no_grad()
def assert_same_output(pair, rows=..., **inputs):
    got, expected = (model(**inputs)[0] for model in pair)
    assert got.isfinite().all()
    assert_close(got[rows], expected[rows])


def assert_same_generation(pair, **inputs):
    options = {"max_new_tokens": 7, "output_logits": True, "return_dict_in_generate": True}
    got, expected = (model.generate(**inputs, **options, do_sample=False) for model in pair)
    assert torch.equal(got.sequences, expected.sequences)
    assert_close(torch.stack(got.logits), torch.stack(expected.logits))


def dense(calls):
    """For each call, whether its mask has a row for each query."""
    assert calls
    return [call.get("mask") is not None and call["mask"].shape[2] > 1 for call in calls]


def causal_mask(model, **arguments):
    embeddings = torch.empty(*TOKENS.shape, 0)
    return masking.create_causal_mask(model.config, embeddings, IS_TOKEN, None, **arguments)


@pytest.mark.parametrize("family", DECODERS)
def test_decoders_need_no_dense_mask(family, calls):
    pair = models(family)
    assert_same_output(pair, input_ids=TOKENS)
    assert all("mask" not in call for call in calls)
    assert_same_output(pair, IS_TOKEN, **LEFT_PADDED)
    assert_same_output(pair, IS_TOKEN.flip(1), **RIGHT_PADDED)
    assert_same_generation(pair, **LEFT_PADDED)
    assert not any(dense(calls))
    assert all(call["is_causal"] for call in calls)
    assert {call["kv_heads"] for call in calls} == {4 if family == "gpt2" else 2}
    assert any(call.get("window") == (4, None) for call in calls) == (family in DECODERS[2:])


@pytest.mark.parametrize("family", ["gemma2", "gpt_oss"])
def test_windows_caps_and_sinks_on_opencl(family, opencl, calls):
    portile.transformers.register(opencl)
    assert_same_output(models(family), IS_TOKEN, **LEFT_PADDED)
    assert {call["device"] for call in calls} == {opencl}


@pytest.mark.parametrize("family", ["llama", "mistral", "gemma2"])
@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize("chunk", [None, 4])
def test_caches_and_prompts_in_chunks(family, cache, chunk, calls):
    options = {"cache_implementation": cache, "prefill_chunk_size": chunk}
    assert_same_generation(models(family), **LEFT_PADDED, **options)
    assert not any(dense(calls))


def test_a_static_cache_hides_its_empty_slots_without_a_padding_mask():
    results = []
    for model in models("llama"):
        cache = transformers.StaticCache(model.config, max_cache_len=20)
        with torch.no_grad():
            pieces = [model(piece, past_key_values=cache).logits for piece in TOKENS.split(6, 1)]
        results.append(torch.cat(pieces, 1))
    assert_close(*results)


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_encoders(family, calls):
    pair = models(family, "AutoModel")
    assert_same_output(pair, input_ids=TOKENS)
    assert_same_output(pair, IS_TOKEN.flip(1), **RIGHT_PADDED)
    assert not any(dense(calls))
    assert any(call.get("window") == (3, 3) for call in calls) == (family == "modernbert")


def test_a_decoder_as_an_encoder():
    assert_same_output(models("mistral"), IS_TOKEN, **LEFT_PADDED, is_causal=False)


def test_images(calls):
    assert_same_output(models("vit", "AutoModel"), pixel_values=torch.randn(2, 3, 16, 16))
    assert dense(calls) == [False, False]


@pytest.mark.parametrize("family", ["bart", "t5"])
def test_cross_attention(family, calls):
    pair = models(family, "AutoModelForSeq2SeqLM")
    assert_same_output(pair, input_ids=TOKENS, decoder_input_ids=TOKENS[:, :6])
    assert_same_output(pair, **RIGHT_PADDED, decoder_input_ids=TOKENS[:, :6])
    assert_same_generation(pair, **RIGHT_PADDED)
    assert any(dense(calls)) == (family == "t5")  # for its bias


def test_chunked_attention_is_not_taken_for_a_window(calls):
    assert_same_output(models("llama4_text"), IS_TOKEN, **LEFT_PADDED)
    assert all(dense(calls))


@pytest.mark.parametrize("family", ["llama", "mistral"])
@pytest.mark.parametrize("by", ["position_ids", "cu_seq_lens"])
@torch.no_grad()
def test_packed_sequences_stay_apart(family, by, calls):
    ours, eager = models(family)
    packing = {"position_ids": torch.tensor([[*range(4), *range(9)]]), "use_cache": False}
    if by == "cu_seq_lens":
        starts = torch.tensor([0, 4, 13])
        packing = {"cu_seq_lens_q": starts, "cu_seq_lens_k": starts, "max_length_q": 9}
    apart = [eager(piece).logits for piece in TOKENS[:1].split([4, 9], 1)]
    assert_close(ours(TOKENS[:1], **packing).logits, torch.cat(apart, 1))
    assert dense(calls) == [by == "position_ids"] * 2


@pytest.mark.parametrize("overlay", ["or_mask_function", "and_mask_function"])
@torch.no_grad()
def test_overlays(overlay):
    arguments = {overlay: lambda batch, head, query, key: (query + key) % 3 != 1}
    got, expected = (
        model(TOKENS, attention_mask=causal_mask(model, **arguments)).logits
        for model in models("llama")
    )
    assert_close(got, expected)


@pytest.mark.parametrize("kind", ["bool", "float"])
@torch.no_grad()
def test_a_users_own_mask_replaces_causality_and_the_window(kind):
    ours, eager = models("mistral")
    keeps = torch.rand(3, 1, 13, 13) < 0.7
    added = torch.where(keeps, torch.randn(keeps.shape) if kind == "float" else 0.0, -torch.inf)
    got = ours(TOKENS, attention_mask=keeps if kind == "bool" else added).logits
    assert_close(got, eager(TOKENS, attention_mask=added).logits)


def test_a_model_with_attention_of_its_own_gets_eagers_mask(calls):
    assert_same_output(models("bloom"), **LEFT_PADDED)
    assert not calls


@torch.no_grad()
def test_a_mask_that_is_changed_in_place():
    results = []
    for model in models("llama"):
        mask = causal_mask(model)
        mask[..., -1] = 0
        results.append(model(TOKENS, attention_mask=mask).logits)
    assert_close(*results)


def test_a_mask_of_the_wrong_length_is_refused():
    ours, _ = models("llama")
    with pytest.raises(ValueError, match="mask"), torch.no_grad():
        ours(TOKENS[:, :5], attention_mask=causal_mask(ours))


@pytest.mark.parametrize("window", [None, 3])
def test_a_layer_without_a_mask_says_what_it_sees(window):
    q, k, v = torch.randn(1, 2, 4, 16), *torch.randn(2, 1, 2, 9, 16)
    layer = torch.nn.Module()
    layer.is_causal = True
    got, _ = transformers.AttentionInterface()["portile"](
        layer, q, k, v, None, sliding_window=window
    )
    keeps = torch.ones(4, 9, dtype=torch.bool).tril(5).triu(6 - (window or 9))
    assert_close(
        got, torch.nn.functional.scaled_dot_product_attention(q, k, v, keeps).swapaxes(1, 2)
    )


@pytest.mark.parametrize("how", ["weights", "autocast"])
@torch.no_grad()
def test_bfloat16_is_as_accurate_as_eager(how):
    pair = models("llama")
    exact = pair[1](**LEFT_PADDED).logits
    with torch.autocast("cpu", enabled=how == "autocast"):
        logits = [(m.bfloat16() if how == "weights" else m)(**LEFT_PADDED).logits for m in pair]
    error, eagers_error = ((x - exact)[IS_TOKEN].norm() for x in logits)
    assert error < 1.2 * eagers_error


@pytest.mark.parametrize("family", ["llama", "gemma2"])
def test_compiling_the_whole_model(family, monkeypatch):
    monkeypatch.undo()
    ours, eager = models(family)
    ours.forward = torch.compile(ours.forward, fullgraph=True, backend="eager")
    assert_same_output((ours, eager), IS_TOKEN, **LEFT_PADDED)
    assert_same_generation((ours, eager), **LEFT_PADDED, cache_implementation="static")


@torch.no_grad()
def test_a_compiled_model_takes_a_mask_from_outside_as_options(monkeypatch):
    monkeypatch.undo()
    torch.compiler.reset()
    ours, eager = models("llama")
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    for overlay in None, lambda batch, head, query, key: key != 12:
        mask = causal_mask(ours)
        if overlay:
            mask[..., 12] = -torch.inf
        expected = eager(TOKENS, attention_mask=causal_mask(eager, and_mask_function=overlay))
        got = compiled(TOKENS, attention_mask=mask)
        assert_close(got.logits[IS_TOKEN], expected.logits[IS_TOKEN])
        assert (mask.made is None) == (overlay is None)


@torch.no_grad()
def test_an_exported_model_follows_new_padding(monkeypatch):
    monkeypatch.undo()
    ours, eager = models("llama")
    exported = torch.export.export(ours, (), RIGHT_PADDED | {"use_cache": False}).module()
    assert_same_output((exported, eager), IS_TOKEN, **LEFT_PADDED, use_cache=False)


def fine_tune(model):
    """One step on a padded batch. Returns the loss, and the change in each parameter."""
    before = copy.deepcopy(model.state_dict())
    # The last padding would predict the first token, so that has no label either.
    labels = TOKENS.where(IS_TOKEN & IS_TOKEN.roll(1, 1), -100)
    loss = model.train()(**LEFT_PADDED, labels=labels, num_items_in_batch=20).loss
    loss.backward()
    torch.optim.SGD(model.parameters(), lr=1).step()
    return loss.detach(), {name: x.detach() - before[name] for name, x in model.named_parameters()}


def assert_same_step(pair):
    (loss, changes), (eagers_loss, eagers_changes) = map(fine_tune, pair)
    assert_close(loss, eagers_loss)
    for name, change in changes.items():
        assert_close(change, eagers_changes[name], 1e-4)


def test_a_fine_tuning_step(device, calls):
    portile.transformers.register(device)
    assert_same_step(models("llama"))
    assert dense(calls) == [False, False]


@pytest.mark.parametrize("family", ["gemma2", "gpt_oss"])
@pytest.mark.parametrize("reentrant", [False, True])
def test_fine_tuning_caps_and_sinks_with_checkpoints(family, reentrant, calls):
    pair = models(family)
    pair[0].gradient_checkpointing_enable({"use_reentrant": reentrant})
    assert_same_step(pair)
    assert dense(calls) == [False] * 4


def test_dropout_is_refused_only_in_training():
    pair = models("llama", attention_dropout=0.1)
    assert_same_output(pair, input_ids=TOKENS)
    with pytest.raises(ValueError, match=r"LlamaAttention a dropout of 0\.1"):
        pair[0].train()(TOKENS)


def test_the_gradient_of_a_bias_is_refused():
    ours, _ = models("t5", "AutoModelForSeq2SeqLM")
    with pytest.raises(ValueError, match="gradient of a bias"):
        ours(TOKENS, decoder_input_ids=TOKENS)


@pytest.mark.parametrize("family", ["gpt2", "llama", "bert"])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("output_attentions", True),
        ("head_mask", torch.ones(2, 4)),
        ("cu_seq_lens_q", torch.tensor([0, 13])),
        ("novelty", 0),
    ],
)
@torch.no_grad()
def test_keywords_that_cannot_be_honoured_are_refused(family, name, value):
    ours, _ = models(family, "AutoModel")
    with pytest.raises(ValueError, match=f'"portile" can\'t give .*Attention {name}: '):
        ours(TOKENS, **{name: value})


def test_weights_that_the_configuration_asks_for_are_refused():
    with pytest.raises(ValueError, match="output_attentions"), torch.no_grad():
        models("llama", output_attentions=True)[0](TOKENS)


def test_a_keyword_that_is_off_or_declared_idle_passes():
    portile.transformers.register("cpu", ignore=["novelty"])
    keywords = {"novelty": 1, "head_mask": None, "output_attentions": False}
    assert_same_output(models("llama"), input_ids=TOKENS, **keywords)


def test_bad_arguments_are_refused_at_once():
    with pytest.raises(ValueError, match="no such thing"):
        portile.transformers.register("no such thing")
    with pytest.raises(TypeError, match="list of names"):
        portile.transformers.register(ignore="novelty")


def test_only_registering_imports_transformers():
    code = "import portile.transformers, sys; print({'torch', 'transformers'} & set(sys.modules))"
    assert run_code(code) == "set()\n"
