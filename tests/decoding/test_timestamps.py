import numpy as np
import pytest
from keras import ops

from zoo.decoding import rules
from zoo.decoding.options import IMPOSSIBLE

TEXT, END, FIRST = [0, 1], 2, 3  # Timestamps are 3 to 7.


def allowed(history, stamp_log_prob=-9.0):
    log_probs = np.where(np.arange(8) >= FIRST, stamp_log_prob, -1.0).astype("float32")
    tokens = np.array([[history + [END] * (6 - len(history))]], "int32")
    arguments = map(ops.convert_to_tensor, (log_probs[None, None], tokens, len(history)))
    return list(np.flatnonzero(rules.timestamps(FIRST, 1, END)(*arguments) > IMPOSSIBLE))


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([], [3, 4]),
        ([4], [*TEXT, END]),
        ([4, 0], [*TEXT, END, 5, 6, 7]),
        ([4, 0, 6], [END, 6, 7]),
        ([4, 0, 6, 6], [*TEXT, END]),
    ],
)
def test_timestamps_come_in_rising_pairs(history, expected):
    assert allowed(history) == expected


def test_timestamps_win_together_though_each_loses():
    assert allowed([4, 0], stamp_log_prob=-1.5) == [5, 6, 7]
