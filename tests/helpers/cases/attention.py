import numpy as np
import torch
from torch.nn import functional

from helpers.cases.case import Case, channels, normal, number, pick, wide
from helpers.mmcv_ops import multi_scale_deformable_attn_pytorch


def deformable(rng, dtype, nvidia=False):
    index = pick(rng, np.int32, np.int64)
    batch, heads, depth = number(rng, 1, 2), pick(rng, 1, 3, 8), channels(rng)
    shapes = rng.integers(1, 12, (number(rng, 1, 4), 2))
    sizes = shapes.prod(1)
    samples = batch, pick(rng, 1, 10, 150), heads, len(shapes), pick(rng, 1, 3, 4)
    value = normal(rng, batch, sizes.sum(), heads, depth, dtype=dtype)
    locations = rng.uniform(-0.3, 1.3, (*samples, 2)).astype(dtype)
    weights = normal(rng, *samples, dtype=dtype)
    y = multi_scale_deformable_attn_pytorch(*map(wide, (value, shapes, locations, weights)))
    inputs = {
        "value": value,
        "shapes": shapes.astype(index),
        "starts": (sizes.cumsum() - sizes).astype(index),
        "locations": locations,
        "weights": weights,
    }
    if nvidia:
        op, domain = "MultiscaleDeformableAttnPlugin_TRT", pick(rng, "", "TRT")
        return Case(op, domain, inputs, {}, [y.reshape(*samples[:3], depth)])
    return Case("MMCVMultiScaleDeformableAttention", "mmdeploy", inputs, {"im2col_step": 64}, [y])


def fused(rng, dtype):
    batch, heads, depth = number(rng, 1, 2), pick(rng, 1, 3, 8), channels(rng)
    shapes, queries = rng.integers(1, 12, (number(rng, 1, 4), 2)), pick(rng, 1, 10, 500)
    value = normal(rng, batch, shapes.prod(1).sum(), heads, depth, dtype=dtype)
    grids = [
        0.8 * normal(rng, batch * heads, queries, number(rng, 1, 6), 2, dtype=dtype) for _ in shapes
    ]
    weights = normal(rng, batch * heads, 1, queries, sum(x.shape[2] for x in grids), dtype=dtype)
    levels = wide(value).permute(0, 2, 3, 1).flatten(0, 1).split(shapes.prod(1).tolist(), -1)
    sampled = [
        functional.grid_sample(x.unflatten(-1, shape.tolist()), wide(grid), align_corners=False)
        for x, shape, grid in zip(levels, shapes, grids, strict=True)
    ]
    y = (torch.cat(sampled, -1) * wide(weights)).sum(-1)
    inputs = {"value": value, "shapes": shapes, "weights": weights}
    inputs |= {f"grid{i}": grid for i, grid in enumerate(grids)}
    return Case("DeformableAttention", "ai.graft", inputs, {}, [y])


def dot_product(rng, dtype):
    batch, depth = number(rng, 1, 3), pick(rng, channels(rng), channels(rng), 300)
    queries, keys = pick(rng, 0, 1, 7, 50, 400), pick(rng, 1, 9, 16, 270)
    q, k, v = (normal(rng, batch, n, depth, dtype=dtype) for n in (queries, keys, keys))
    inputs, mask = {"q": q, "k": k, "v": v}, None
    if rng.random() < 0.7:
        inputs["mask"] = mask = normal(
            rng, *pick(rng, (), (1,), (batch,)), queries, keys, dtype=dtype
        )
        mask[..., 1:][rng.random(mask[..., 1:].shape) < 0.3] = -np.inf
    y = functional.scaled_dot_product_attention(*map(wide, (q, k, v, mask)))
    scores = wide(q) @ wide(k).mT / depth**0.5 + (0 if mask is None else wide(mask))
    return Case("ScaledDotProductAttentionTRT", "mmdeploy", inputs, {}, [y, scores.softmax(-1)])


MAKERS = {
    "MMCVMultiScaleDeformableAttention": deformable,
    "MultiscaleDeformableAttnPlugin_TRT": lambda rng, dtype: deformable(rng, dtype, nvidia=True),
    "DeformableAttention": fused,
    "ScaledDotProductAttentionTRT": dot_product,
}
