"""Writes the model in this folder, in the format of Paddle 2. Run it with tests/ on PYTHONPATH."""

import sys
from pathlib import Path

import paddle
from paddle.static import nn

sys.path.append(str(Path(__file__).parents[1]))
from harness import B, Case, H, W, f32, weight
from legacy_harness import saved


def network(x, filters):
    y = paddle.nn.functional.max_pool2d(
        nn.batch_norm(paddle.nn.functional.conv2d(x, filters), is_test=True), 2
    )
    means = y.reshape([paddle.shape(y)[0], 3, -1]).mean(2)
    means = nn.cond(means.max() > 1, lambda: means / 2, lambda: means + 1)
    start = paddle.zeros([1], "int64")
    _, means = nn.while_loop(lambda i, _: i < 2, lambda i, y: [i + 1, y * 0.75], [start, means])
    return paddle.nn.functional.softmax(means[:, :2])


CASE = Case("legacy.while", network, (f32(B, 3, H, W), weight(3, 3, 1, 1)))

if __name__ == "__main__":
    saved(CASE, Path(__file__).parent, ["open"])
