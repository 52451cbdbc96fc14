"""Attention as LiteRT ops. Queries, keys and values are `[rows, heads, length, head_dim]`.

In int8, a decoder's step and its pass over a draft must agree to the last bit. The next layer
rounds its input, which would magnify any difference until the two picked different tokens. So in
int8 the operands are rounded, a little, until no sum depends on the op that computes it.
"""

from typing import NamedTuple

from zoo.inference.litert.flatbuffer import Value
from zoo.inference.litert.layers import Layers

_FLOAT_BITS = 24  # in a float32's significand
_VECTOR_BITS = 9  # A sum of 64 products of two such numbers still fits in a float32.
_WEIGHT_BITS = 14  # The product of a weight and a value fits too.


class Part(NamedTuple):
    """Some keys and values, and what to add to their scores."""

    keys: Value
    values: Value
    bias: Value | None = None


class Attention:
    """Attention by matrix products, for any number of queries.

    Args:
        keys_first: make the keys a product's left operand. XNNPACK copies the right one, so this is
            faster for few queries and many keys.
        reproducible: the inputs come from `rounded_query_or_key` and `rounded_values`, and the
            weights are to be rounded to match.
    """

    def __init__(self, net: Layers, keys_first: bool = False, reproducible: bool = False) -> None:
        self._net, self._keys_first, self._reproducible = net, keys_first, reproducible

    def attend(self, query: Value, part: Part) -> tuple[Value, Value]:
        """Returns the context and the attention weights."""
        weights = self._net.each("SOFTMAX", self._scores(query, part), beta=1.0)
        if self._reproducible:
            weights = _rounded(self._net, weights, weights, _WEIGHT_BITS)
        return self._weighted_sum(weights, part.values), weights

    def attend_with_cache(self, query: Value, cached: Part, new: Part) -> Value:
        """Returns the context from one softmax over the KV cache and the new tokens, without
        copying the cache. In int8 the result does not depend on where the cache ends.

        For several queries, the graph must have an input `identity`, with a row for each.
        """
        net = self._net
        scores = [self._scores(query, part) for part in (cached, new)]
        peak = net.each("MAXIMUM", *(net.reduce("REDUCE_MAX", x) for x in scores))
        weights = [net.each("EXP", net.each("SUB", x, peak)) for x in scores]
        if net.weights.int8:  # Whole numbers have the same sum in any order.
            weights = [net.each("ROUND", net.each("MUL", x, 2.0**_WEIGHT_BITS)) for x in weights]
        so_far = self._weighted_sum(weights[0], cached.values)
        sums = self._continued_sum(so_far, weights[1], new.values)
        return net.each("DIV", sums, net.each("ADD", *(net.reduce("SUM", x) for x in weights)))

    def _scores(self, query: Value, part: Part) -> Value:
        scores = self._dot_products(query, part.keys)
        return self._net.each("ADD", scores, part.bias) if part.bias else scores

    def _dot_products(self, query: Value, keys: Value) -> Value:
        net = self._net
        if self._keys_first:
            return net.swap(net.matmul(keys, query, transposed=True), 2, 3)
        return net.matmul(query, keys, transposed=True)

    def _weighted_sum(self, weights: Value, values: Value) -> Value:
        return self._net.matmul(weights, values)

    def _continued_sum(self, so_far: Value, weights: Value, values: Value) -> Value:
        """Adds weighted values to the sums `so_far`, one after another. A matrix product adds its
        terms in order, so an identity matrix in its first columns carries those sums in."""
        net, last = self._net, len(weights.shape) - 1
        identity = net.graph.inputs["identity"]
        # The MINIMUM only broadcasts the identity over rows and heads.
        identity = net.each("MINIMUM", net.each("ADD", weights, 1.0), identity)
        return net.matmul(net.join([identity, weights], last), net.join([so_far, values], last - 1))


class OneQueryAttention(Attention):
    """Attention for a single query, by elementwise products and sums. A matrix product would first
    repack all the keys and values, which takes longer than to multiply them by one vector."""

    def _dot_products(self, query: Value, keys: Value) -> Value:
        net = self._net
        return net.swap(net.reduce("SUM", net.each("MUL", keys, query)), 2, 3)

    def _weighted_sum(self, weights: Value, values: Value) -> Value:
        net = self._net
        return net.reduce("SUM", net.each("MUL", values, net.swap(weights, 2, 3)), axis=2)

    def _continued_sum(self, so_far: Value, weights: Value, values: Value) -> Value:
        return self._net.each("ADD", so_far, self._net.each("MUL", values, weights))


def rounded_query_or_key(net: Layers, vectors: Value) -> Value:
    """Rounds each vector to multiples of one power of two, so that dot products are exact."""
    largest = net.reduce("REDUCE_MAX", net.each("ABS", vectors))
    return _rounded(net, vectors, largest, _VECTOR_BITS)


def rounded_values(net: Layers, values: Value) -> Value:
    """Rounds each number so that its product with a weight is exact, with or without a fused
    multiply-add. A matrix product and a SUM then add the same terms, in the same order."""
    return _rounded(net, values, values, _VECTOR_BITS)


def _rounded(net: Layers, numbers: Value, scale: Value, bits: int) -> Value:
    """Keeps only what would be the first `bits` bits of `scale`. Adding a far larger number pushes
    the others out of the significand."""
    large = net.each("MUL", scale, 2.0 ** (_FLOAT_BITS - bits))
    return net.each("SUB", net.each("ADD", numbers, large), large)
