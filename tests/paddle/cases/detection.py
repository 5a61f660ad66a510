"""Anchors, YOLO boxes, RoIAlign and NMS."""

import numpy as np
import paddle
from paddle import _C_ops as ops

from harness import Argument, B, Cases, H, W, among, f32, i32, setting

case = Cases()
MANY = (30, 70, 200)


def boxes(*shape, side=30):
    def make(rng, shape, _):
        corner = rng.uniform(-2, side, (*shape[:-1], 2))
        return np.concatenate([corner, corner + rng.uniform(0.5, 1.5, corner.shape) * side], -1)

    return Argument((*shape, 4), "float32", make)


case(
    "anchor_generator",
    lambda x: (
        ops.anchor_generator(
            x, [32.0, 64.0], [0.5, 1.0, 2.0], [0.1, 0.1, 0.2, 0.2], [16.0, 16.0], 0.5
        ),
        ops.anchor_generator(x, [20.0], [0.3], [1.0, 2.0, 3.0, 4.0], [8.0, 12.0], 0.2),
    ),
    f32(B, 2, H, W),
)

PICTURES = i32(B, 2, low=20, high=60)
case(
    "yolo_box",
    lambda x, size: paddle.vision.ops.yolo_box(x, size, [10, 13, 16, 30], 3, 0.4, 32),
    f32(B, 16, H, W),
    PICTURES,
)
case(
    "yolo_box",
    lambda x, size: paddle.vision.ops.yolo_box(
        x, size, [10, 13, 16, 30], 1, 0.3, 8, False, None, 1.2, True, 0.4
    ),
    f32(B, 14, H, W),
    PICTURES,
)

COUNTS = setting([4], [0, 6], [3, 0, 6], dtype="int32")
for aligned in False, True:
    case(
        "roi_align",
        lambda x, b, n, a=aligned: [
            paddle.vision.ops.roi_align(x, b, n, (2, 3), scale, ratio, a)
            for scale, ratio in ((0.25, -1), (0.5, 2), (0.02, 1))
        ],
        f32(B, 3, H, W),
        boxes((4, 6, 9), side=12),
        COUNTS,
    )


def nms(score=0.3, top=-1, keep=-1, overlap=0.4, normalized=True, eta=1.0, background=-1):
    return lambda b, s, n=None: ops.multiclass_nms3(
        b, s, n, score, top, keep, overlap, normalized, eta, background
    )


SETTINGS = [
    nms(),
    nms(top=12, keep=7, background=0),
    nms(top=40, keep=100, normalized=False, overlap=0.6, background=2),
    nms(score=2.0, top=10, keep=10),
    nms(score=0.99, keep=3),
    nms(keep=0),
    nms(overlap=0.9, eta=0.9, top=25, keep=20),
    nms(overlap=0.7, eta=0.8, normalized=False, background=1),
    nms(overlap=0.4, eta=0.5, top=1000, keep=5),
    nms(eta=1.1),
]
for function in SETTINGS:
    case("multiclass_nms3", function, boxes(B, MANY), f32(B, 3, MANY, low=0, high=1))
    case(
        "multiclass_nms3",
        function,
        boxes(MANY, 3),
        f32(MANY, 3, low=0, high=1),
        setting([30], [0, 70], [120, 1, 79], dtype="int32"),
    )
case("multiclass_nms3", nms(top=9, keep=6), boxes(B, MANY), among([0.3, 0.5, 0.9], B, 3, MANY))

vision = paddle.vision.ops
case(
    "prior_box",
    lambda x, image: (
        vision.prior_box(
            x, image, [8.0, 20.0], [12.0, 30.0], [2.0, 1.0, 3.0], flip=True, clip=True
        ),
        vision.prior_box(
            x,
            image,
            [8.0],
            [9.0],
            [0.5],
            steps=[4.0, 6.0],
            offset=0.2,
            min_max_aspect_ratios_order=True,
        ),
        vision.prior_box(x, image, [5.0]),
    ),
    f32(B, 2, H, W),
    f32(B, 1, (20, 32, 50), 44),
)
case(
    "box_coder",
    lambda priors, spread, offsets: (
        vision.box_coder(priors, spread, offsets, "decode_center_size"),
        vision.box_coder(priors, [0.1, 0.1, 0.2, 0.2], offsets, "decode_center_size", False),
        vision.box_coder(
            priors, spread, offsets.transpose([1, 0, 2]), "decode_center_size", axis=1
        ),
    ),
    boxes(H, side=3),
    f32(H, 4, low=0.1, high=0.3),
    f32(B, H, 4),
)
for settings in [
    (0.3, 0.2, -1, -1, False, 2.0, -1, True),
    (0.1, 0.3, 20, 9, True, 2.0, 0, False),
    (0.97, 0.0, 400, 100, False, 2.0, 1, False),
    (2.0, 0.0, 10, 10, False, 2.0, -1, True),
]:
    case(
        "matrix_nms",
        lambda b, s, settings=settings: vision.matrix_nms(b, s, *settings, return_index=True),
        boxes(B, MANY),
        f32(B, 3, MANY, low=0, high=1),
    )
for settings in [
    (60, 10, 0.5, 0.1, 1.0, False),
    (6000, 1000, 0.7, 12.0, 0.9, True),
    (20, 20, 0.5, 900.0, 1.0, False),
]:
    case(
        "generate_proposals",
        lambda *x, settings=settings: vision.generate_proposals(
            *x, *settings, return_rois_num=True
        ),
        f32(B, 3, H, W),
        f32(B, 12, H, W),
        f32(B, 2, low=30, high=60),
        boxes(H, W, 3),
        f32(H, W, 3, 4, low=0.1, high=0.5),
        tolerance=1e-4,
    )
case(
    "distribute_fpn_proposals",
    lambda b, n: [
        vision.distribute_fpn_proposals(b * b / 30, 2, 5, 4, 50, x, n) for x in (False, True)
    ],
    boxes((4, 6, 9)),
    COUNTS,
)
