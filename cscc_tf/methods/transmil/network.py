"""The TransMIL baseline (Shao et al. 2021), with Nystrom attention (Xiong et al. 2021)."""

import keras
import tensorflow as tf

from cscc_tf.methods.mil import messages
from cscc_tf.methods.mil.messages import Graph
from cscc_tf.methods.mil.network import BagNetwork, Block, dense, layer_norm

HEADS, LANDMARKS, INVERSE_STEPS = 8, 256, 6
VALUE_FILTER = 33
POSITION_FILTERS = (7, 5, 3)


def places(sizes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For rows that hold one run per slide: each row's slide, and its place in that run."""
    slide = tf.repeat(tf.range(tf.size(sizes)), sizes)
    return slide, tf.range(tf.size(slide)) - tf.gather(tf.cumsum(sizes, exclusive=True), slide)


def pseudo_inverse(matrix: tf.Tensor) -> tf.Tensor:
    """The iteration of Razavi et al., started from each matrix's own norms."""
    rows, columns = (tf.reduce_max(tf.reduce_sum(matrix, axis), -1) for axis in (-1, -2))
    guess, eye = (
        tf.linalg.matrix_transpose(matrix) / (rows * columns)[..., None, None],
        tf.eye(tf.shape(matrix)[-1]),
    )
    for _ in range(INVERSE_STEPS):
        product = matrix @ guess
        guess = guess @ (13 * eye - product @ (15 * eye - product @ (7 * eye - product))) / 4
    return guess


def _attention(queries: tf.Tensor, keys: tf.Tensor, allowed: tf.Tensor) -> tf.Tensor:
    scores = tf.matmul(queries, keys, transpose_b=True)
    return tf.nn.softmax(scores + tf.where(allowed, 0.0, -1e9)[:, None, None, :])


class NystromAttention(Block):
    """Self-attention through 256 landmarks. A slide with no more tokens than that gets exact attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.head_width = -(-width // HEADS)
        self.norm = layer_norm(width)
        self.project = dense(width, 3 * HEADS * self.head_width, bias=False)
        self.filters = self.add_weight(name="filters", shape=(VALUE_FILTER, 1, HEADS, 1), initializer="zeros")
        self.merge = dense(HEADS * self.head_width, width)

    def attend(self, tokens: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        slide, place = places(lengths)
        exact = lengths <= LANDMARKS
        padded = tf.where(exact, lengths, lengths + -lengths % LANDMARKS)  # with zeros, in front
        place += tf.gather(padded - lengths, slide)
        segment = tf.cast(tf.maximum(padded // LANDMARKS, 1), tf.int32)
        projected = self.project(self.norm(tokens))
        queries, keys, values = self._spread(projected, slide, place, padded)
        queries *= self.head_width**-0.5
        counts = tf.minimum(lengths, LANDMARKS)
        is_landmark = tf.sequence_mask(counts)

        def through_landmarks() -> tuple[tf.Tensor, tf.Tensor]:
            each = tf.gather(segment, slide)
            means = self._spread(projected / tf.cast(each, tf.float32)[:, None], slide, place // each, counts)
            mean_queries = means[0] * self.head_width**-0.5
            gathered = _attention(mean_queries, keys, tf.sequence_mask(padded)) @ values
            mixed = pseudo_inverse(_attention(mean_queries, means[1], is_landmark)) @ gathered
            return means[1], tf.where(exact[:, None, None, None], means[2], mixed)

        landmarks, mixed = tf.cond(tf.reduce_all(exact), lambda: (keys, values), through_landmarks)
        heads = tf.transpose(_attention(queries, landmarks, is_landmark) @ mixed, [0, 2, 1, 3])
        heads += self._filtered(tf.transpose(values, [0, 2, 1, 3]))
        own = tf.gather_nd(heads, tf.stack([slide, place], 1))
        return self.merge(tf.reshape(own, [-1, HEADS * self.head_width]))

    def _spread(
        self, rows: tf.Tensor, slide: tf.Tensor, place: tf.Tensor, lengths: tf.Tensor
    ) -> list[tf.Tensor]:
        """Queries, keys and values as (slide, head, place, width); rows that share a place are added."""
        shape = [tf.size(lengths), tf.reduce_max(lengths), 3, HEADS, self.head_width]
        spread = tf.math.unsorted_segment_sum(rows, slide * shape[1] + place, shape[0] * shape[1])
        return tf.unstack(tf.transpose(tf.reshape(spread, shape), [2, 0, 3, 1, 4]))

    def _filtered(self, values: tf.Tensor) -> tf.Tensor:
        """Each head's values, as (slide, place, head, width), filtered along the sequence."""
        shape = tf.shape(values)
        image = tf.reshape(values, [shape[0], shape[1], 1, HEADS * self.head_width])
        filters = tf.repeat(tf.convert_to_tensor(self.filters), self.head_width, axis=2)
        return tf.reshape(tf.nn.depthwise_conv2d(image, filters, [1, 1, 1, 1], "SAME"), shape)


class PositionModule(Block):
    """Lays each slide's tile tokens out as a square, and adds three depthwise convolutions of it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.filters = [
            self.add_weight(name="filters", shape=(side, side, width, 1), initializer="zeros")
            for side in POSITION_FILTERS
        ]
        self.bias = self.add_weight(name="bias", shape=(width,), initializer="zeros")

    def encode(self, tokens: tf.Tensor, sides: tf.Tensor) -> tf.Tensor:
        slide, place = places(sides * sides + 1)
        is_tile = tf.cast(place > 0, tf.float32)[:, None]  # the class token passes unchanged
        place, side, largest = tf.maximum(place - 1, 0), tf.gather(sides, slide), tf.reduce_max(sides)
        cell = (slide * largest + place // side) * largest + place % side
        squares = tf.math.unsorted_segment_sum(tokens * is_tile, cell, tf.size(sides) * largest * largest)
        # Convolution is linear, so the three filters are added and applied once.
        margins = [(POSITION_FILTERS[0] - size) // 2 for size in POSITION_FILTERS]
        filters = [
            tf.pad(f, [[m, m], [m, m], [0, 0], [0, 0]]) for f, m in zip(self.filters, margins, strict=True)
        ]
        image = tf.reshape(squares, [-1, largest, largest, self.width])
        filtered = tf.nn.depthwise_conv2d(image, tf.add_n(filters), [1, 1, 1, 1], "SAME") + self.bias
        return tokens + is_tile * tf.gather(tf.reshape(filtered, [-1, self.width]), cell)


@keras.saving.register_keras_serializable("cscc_tf")
class TransMil(BagNetwork):
    published_width, published_dropout = 512, 0.1

    def assemble(self) -> None:
        self.project = dense(self.features, self.width, "relu")
        self.class_token = self.add_weight(name="class_token", shape=(1, self.width), initializer="zeros")
        self.first, self.second = NystromAttention(self.width), NystromAttention(self.width)
        self.position = PositionModule(self.width)
        self.norm = layer_norm(self.width)
        self.classify = dense(self.width, self.classes)

    def forward(self, graph: Graph, tiles: tf.Tensor, training: bool) -> dict[str, tf.Tensor]:
        sizes = messages.slide_sizes(graph)
        sides = tf.cast(tf.math.ceil(tf.sqrt(tf.cast(sizes, tf.float64))), tf.int32)
        lengths = sides * sides + 1
        # Each slide is the class token, its tiles, then its first tiles again to fill the square.
        slide, place = places(lengths)
        tile = tf.gather(tf.cumsum(sizes, exclusive=True), slide) + (place - 1) % tf.gather(sizes, slide)
        rows = tf.concat([self.class_token, self.project(tiles)], axis=0)
        tokens = tf.gather(rows, tf.where(place == 0, 0, tile + 1))
        tokens += self.drop(self.first.attend(tokens, lengths), training=training)
        tokens = self.position.encode(tokens, sides)
        tokens += self.drop(self.second.attend(tokens, lengths), training=training)
        return {"logits": self.classify(self.norm(tf.gather(tokens, tf.cumsum(lengths, exclusive=True))))}
