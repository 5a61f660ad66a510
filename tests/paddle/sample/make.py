"""Writes the model in this folder: a classifier that says which colour a picture has most of."""

from pathlib import Path

import numpy as np
import paddle
from paddle import nn


class Colours(nn.Layer):
    def __init__(self):
        super().__init__()
        weights = nn.initializer.Assign(np.eye(3, dtype="float32")[..., None, None])
        self.conv = nn.Conv2D(3, 3, 1, weight_attr=weights)
        self.norm = nn.BatchNorm2D(3)
        self.pool = nn.MaxPool2D(2)

    def forward(self, x):
        y = self.pool(nn.functional.leaky_relu(self.norm(self.conv(x)), 0.5))
        means = y.reshape([paddle.shape(y)[0], 3, -1]).mean(2)
        if means.max() > 100:
            means = means / 100
        return nn.functional.softmax(means)


if __name__ == "__main__":
    network = Colours()
    network.eval()
    here = Path(__file__).parent
    paddle.jit.save(
        network, str(here / "inference"), [paddle.static.InputSpec([-1, 3, -1, -1], name="x")]
    )
    (here / "inference.pdiparams.info").unlink(missing_ok=True)
