"""A training step of the tiny model, beside the same shape made of KerasHub's blocks.

    KERAS_BACKEND=tensorflow python benchmarks/training.py

They take turns on one batch of random tokens, with the same optimiser and dropout.
"""

import statistics
import time

import keras
import keras_hub
import numpy as np

from zoo.models import ModelConfig, Seq2Seq

CONFIG = ModelConfig.from_size("tiny", vocabulary_size=8000)
ROWS, LENGTH, ROUNDS = 64, 24, 15


def optimizer():
    return keras.optimizers.AdamW(1e-3, global_clipnorm=1.0)


def ours(batch):
    model = Seq2Seq(CONFIG)
    model.compile(optimizer(), jit_compile=True)
    return lambda: model.train_on_batch(batch)


def theirs(batch, xla):
    width, blocks = CONFIG.hidden_dim, keras_hub.layers
    shape = (CONFIG.intermediate_dim, CONFIG.num_heads, CONFIG.dropout)
    table = blocks.ReversibleEmbedding(CONFIG.vocabulary_size, width)

    def embed(ids):
        states = table(ids) * width**0.5
        return keras.layers.Dropout(CONFIG.dropout)(states + blocks.SinePositionEncoding()(states))

    inputs = {name: keras.Input((LENGTH,), dtype="int32", name=name) for name in batch}
    memory, states, real = embed(inputs["source"]), embed(inputs["target"]), inputs["source"] > 0
    for _ in range(CONFIG.num_encoder_layers):
        memory = blocks.TransformerEncoder(*shape, normalize_first=True)(memory, padding_mask=real)
    memory = keras.layers.LayerNormalization()(memory)
    for _ in range(CONFIG.num_decoder_layers):
        block = blocks.TransformerDecoder(*shape, normalize_first=True)
        states = block(states, memory, encoder_padding_mask=real)
    model = keras.Model(inputs, table(keras.layers.LayerNormalization()(states), reverse=True))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer(), loss, jit_compile=xla)
    return lambda: model.train_on_batch(batch, batch["target"])


def main():
    ids = np.random.default_rng(0).integers(5, CONFIG.vocabulary_size, (2, ROWS, LENGTH), "int32")
    batch = {"source": ids[0], "target": ids[1]}
    steps = {"zoo": ours(batch), "KerasHub, XLA": theirs(batch, xla=True)}
    if keras.backend.backend() == "tensorflow":
        steps["KerasHub, plain graph"] = theirs(batch, xla=False)
    seconds = {name: [] for name in steps}
    for _ in range(ROUNDS):
        for name, step in steps.items():
            started = time.perf_counter()
            step()
            seconds[name].append(time.perf_counter() - started)
    for name, times in seconds.items():
        print(f"{name}: {ROWS * LENGTH / statistics.median(times):,.0f} target tokens a second")


if __name__ == "__main__":
    main()
