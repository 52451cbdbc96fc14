"""Subclasses as a user would write them. Other processes import this to load saved models."""

import keras

import zoo


@keras.saving.register_keras_serializable("tests")
class SharpAttention(zoo.layers.ScaledDotProductAttention):
    def __init__(self, sharpness=1.0, **kwargs):
        super().__init__(**kwargs)
        self.sharpness = sharpness

    def score(self, query, key):
        return super().score(query, key) * self.sharpness


@keras.saving.register_keras_serializable("tests")
class AdaptedBlock(zoo.layers.EncoderBlock):
    """Has an argument of its own, and a layer that builds only when called."""

    def __init__(self, *args, strength=0.5, **kwargs):
        super().__init__(*args, **kwargs)
        self.strength = strength
        self.adapter = keras.layers.Dense(1, dtype=self.dtype_policy)

    def call(self, inputs, **kwargs):
        outputs = super().call(inputs, **kwargs)
        return outputs + self.strength * self.adapter(outputs)


@keras.saving.register_keras_serializable("tests")
class SharpBlock(zoo.layers.DecoderBlock):
    def make_attention(self, name):
        return zoo.layers.MultiHeadAttention(
            self.num_heads, self.head_dim, score=SharpAttention(3.0), name=name
        )
