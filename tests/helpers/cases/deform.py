import numpy as np
import torchvision

from helpers.cases.case import Case, channels, normal, number, pick, wide


def draw(rng, dtype, modulated):
    groups, inputs, outputs = pick(
        rng,
        (1, channels(rng), channels(rng)),
        (1, channels(rng), channels(rng)),
        (number(rng, 2, 3), channels(rng), channels(rng)),
        (channels(rng), 1, 1),
        (1, 300, 20),
        (1, pick(rng, 64, 128, 320), pick(rng, 128, 160, 224)),
    )
    depth = groups * inputs
    deform = pick(rng, *(n for n in range(1, 7) if depth % n == 0))
    kernel = pick(rng, (3, 3), (3, 3), (1, 1), (2, 5))
    stride, dilation, padding = (rng.integers(low, 3, 2).tolist() for low in (1, 1, 0))
    size = rng.integers(9, 18, 2)
    out = (size + 2 * np.array(padding) - dilation * (np.array(kernel) - 1) - 1) // stride + 1
    batch, planes = pick(rng, 0, 1, 1, 2, 3), deform * kernel[0] * kernel[1]
    tensors = {
        "x": normal(rng, batch, depth, *size),
        "offset": 3 * normal(rng, batch, 2 * planes, *out),
        "mask": rng.random((batch, planes, *out)) if modulated else None,
        "w": normal(rng, groups * outputs, inputs, *kernel),
        "bias": normal(rng, groups * outputs) if modulated and rng.random() < 0.7 else None,
    }
    tensors = {k: None if v is None else v.astype(dtype) for k, v in tensors.items()}
    x, offset, mask, w, bias = map(wide, tensors.values())
    y = torchvision.ops.deform_conv2d(x, offset, w, bias, stride, padding, dilation, mask)
    attributes = {"stride": stride, "padding": padding, "dilation": dilation}
    return tensors, attributes, (groups, deform), y


def plugin(rng, dtype, op):
    tensors, attributes, groups, y = draw(rng, dtype, op != "MMCVDeformConv2d")
    nvidia = op == "ModulatedDeformConv2d"
    names = ("group", "deformable_group") if nvidia else ("groups", "deform_groups")
    attributes |= dict(zip(names, groups, strict=True))
    domain = pick(rng, "", "TRT") if nvidia else pick(rng, "mmcv", "mmdeploy")
    if op == "MMCVDeformConv2d" and domain == "mmdeploy":
        attributes["padding"] = np.repeat(attributes["padding"], 2).tolist()
    inputs = {name: value for name, value in tensors.items() if value is not None}
    return Case(op, domain, inputs, attributes, [y], pick(rng, {"w"}, set()))


def standard(rng, dtype):
    tensors, given, (groups, deform), _ = draw(rng, dtype, rng.random() < 0.7)
    down, across = given["padding"]
    attributes = {
        "strides": given["stride"],
        "dilations": given["dilation"],
        "pads": pick(rng, [down, across] * 2, [2 * down, 0, 0, 2 * across]),
        "group": groups,
        "offset_group": deform,
    }
    inputs = {name: tensors[name] for name in ["x", "w", "offset", "bias", "mask"]}
    constant = pick(rng, {"w"}, set())
    return Case("DeformConv", "ai.graft", inputs, attributes, [np.float32(0)], constant).by_ort(19)


OPS = ["MMCVDeformConv2d", "MMCVModulatedDeformConv2d", "ModulatedDeformConv2d"]
MAKERS = {op: lambda rng, dtype, op=op: plugin(rng, dtype, op) for op in OPS} | {
    "DeformConv": standard
}
