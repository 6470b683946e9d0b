import numpy as np

from cscc_tf.networks.half import widened


def test_every_float16_is_widened_exactly_even_in_a_strided_view():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(256, 256).T[::-1]
    assert widened(values).tobytes() == values.astype(np.float32).tobytes()
    assert widened(np.array([0.1])).dtype == np.float32
