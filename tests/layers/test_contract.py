"""What every layer promises: masks, mixed precision, training, and saving."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.custom import AdaptedBlock, SharpAttention, SharpBlock
from tests.support import python
from zoo import layers

IDS = np.array([[3, 4, 5, 0, 0], [6, 7, 8, 9, 2]], "int32")
USES = {
    "sinusoid": lambda x: layers.SinusoidalPositionEncoding()(x),
    "learned": lambda x: layers.LearnedPositionEncoding(8)(x),
    "relative": lambda x: layers.EncoderBlock(2, 8)(
        x, attention_bias=layers.RelativePositionBias(2)(x)
    ),
    "scaled_dot": lambda x: layers.ScaledDotProductAttention()(x, x, x)[0],
    "additive": lambda x: layers.AdditiveAttention(4)(x, x, x)[0],
    "general": lambda x: layers.MultiplicativeAttention(use_matrix=True)(x, x)[0],
    "multi_head": lambda x: layers.MultiHeadAttention(2, 4, score="additive")(x, x),
    "self_attention": lambda x: layers.MultiHeadAttention(2, 4, score="general")(x),
    "feed_forward": lambda x: layers.FeedForward(8, "gelu_tanh", gated=True)(x),
    "encoder": lambda x: layers.EncoderBlock(num_heads=2, intermediate_dim=8, norm="rms")(x),
    "decoder": lambda x: layers.DecoderBlock(2, 8, norm_first=False)(x, x, use_causal_mask=False),
    "rotary": lambda x: layers.RotaryPositionEncoding()(x),
    "grouped": lambda x: layers.GroupedQueryAttention(4, 2, 2)(x),
    "decoder_only": lambda x: layers.DecoderOnlyBlock(4, 8, num_key_value_heads=2, rotary=100.0)(x),
    # The slots have no mask of their own, so there is just one, which is never empty.
    "counting": lambda x: layers.DecoderBlock(2, 8)(
        x, layers.IntegrateAndFire(0.4)(x, num_slots=1)[0]
    ),
    "custom_score": lambda x: layers.EncoderBlock(2, 8, score=SharpAttention(4.0))(x),
    "custom_encoder": lambda x: AdaptedBlock(2, 8, strength=2.0)(x),
    "custom_decoder": lambda x: SharpBlock(2, 8)(x, x),
}


def model_of(*uses):
    ids = keras.Input((None,), dtype="int32")
    embedding = layers.TokenEmbedding(10, 8, mask_zero=True)
    states = embedding(ids)
    for use in uses:
        states = use(states)
    return keras.Model(ids, embedding(states, reverse=True))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", USES)
def test_implicit_masks_hide_padding_and_travel_on(name):
    model = model_of(USES[name])
    padded = model(IDS)
    assert_allclose(padded[:1, :3], model(IDS[:1, :3]), atol=1e-5)
    assert np.array_equal(padded._keras_mask, IDS != 0)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_follows_float32(policy):
    keras.utils.set_random_seed(0)
    uses = [use for name, use in USES.items() if name != "custom_score"]
    exact = model_of(*uses)
    keras.config.set_dtype_policy(policy)
    try:
        mixed = model_of(*uses)
    finally:
        keras.config.set_dtype_policy("float32")
    mixed.set_weights(exact.get_weights())
    logits = mixed(IDS)
    assert keras.backend.standardize_dtype(logits.dtype) == "float32"
    # bfloat16 has 8 bits of precision, and this model is 16 layers deep.
    assert_allclose(logits, exact(IDS), atol=0.1 * np.abs(exact(IDS)).max())


@pytest.mark.slow
def test_a_model_of_every_layer_trains_and_reloads_in_a_new_process(tmp_path):
    model = model_of(*USES.values())
    model.compile(
        keras.optimizers.Adam(0.003),
        keras.losses.SparseCategoricalCrossentropy(True),
        run_eagerly=True,
    )
    losses = model.fit(IDS, IDS, epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    model.save(tmp_path / "x.keras")
    np.savez(tmp_path / "x.npz", ids=IDS, logits=model(IDS))
    script = (
        "import sys, keras, numpy as np, zoo, tests.custom\n"
        "saved = np.load(sys.argv[1] + '/x.npz')\n"
        "model = keras.saving.load_model(sys.argv[1] + '/x.keras')\n"
        "np.testing.assert_allclose(model(saved['ids']), saved['logits'], atol=1e-5)"
    )
    result = python("-W", "error::UserWarning", "-c", script, tmp_path)
    assert result.returncode == 0, result.stderr


def test_tied_output_is_the_table_transposed():
    embedding = layers.TokenEmbedding(10, 4)
    vectors = np.array(embedding(IDS))
    (table,) = embedding.get_weights()
    assert_allclose(vectors, table[IDS] * 2, atol=1e-6)
    assert_allclose(embedding(vectors, reverse=True), vectors @ table.T, atol=1e-5)


def test_blocks_pass_masks_to_and_from_keras_hub_layers():
    import keras_hub

    model = model_of(USES["encoder"], keras_hub.layers.TransformerEncoder(8, 2), USES["decoder"])
    assert_allclose(model(IDS)[:1, :3], model(IDS[:1, :3]), atol=1e-5)
