"""Group and instance normalisation of channels-last maps in the CPU engine."""

import numpy as np
import onnx
import pytest
import torch

from helpers.cpu_cases import case
from helpers.engines import (
    ENGINE,
    assert_within_range,
    compile_model,
    compiled,
    engine_session,
    steps_of,
)
from helpers.product import save, verify

# The pooling makes the map channels-last, and changes nothing.
LAST = "c = MaxPool<kernel_shape=[1,1]>(x) "
NORM = "g = Reshape(c, grouped) n = InstanceNormalization(g, s, t) r = Reshape(n, shape) "


def group_norm(rest, shape=(2, 24, 9, 11), groups=4, first=LAST, **weights):
    weights = {"grouped": [0, groups, -1], "shape": list(shape), **weights}
    return case(shape, first + NORM + rest, s=(groups,), t=(groups,), **weights)


BY_CHANNEL = {"f": (24, 1, 1), "a": (1, 24, 1, 1)}
AFFINE = "p = Mul(f, r) y = Add(p, a)"
# With whether the map stays as it lies.
FORMS = {
    "plain": (group_norm("y = Relu(r)"), True),
    "silu": (
        group_norm("p = Mul(r, f) q = Add(a, p) h = Sigmoid(q) y = Mul(q, h)", **BY_CHANNEL),
        True,
    ),
    "factor": (group_norm("y = Mul(r, f)", f=()), True),
    "term": (group_norm("y = Add(r, a)", a=(24, 1, 1)), True),
    "residual": (group_norm("p = Mul(r, f) y = Add(p, c)", f=(24, 1, 1)), True),
    "four_axes": (group_norm(AFFINE, grouped=[2, 4, 6, 99], **BY_CHANNEL), True),
    "by_column": (group_norm(AFFINE, f=(11,), a=(24, 1, 1)), False),
    "term_by_row": (group_norm("p = Add(r, a) y = Relu(p)", a=(9, 1)), False),
    "wider_factor": (group_norm("y = Mul(r, f)", f=(3, 1, 24, 1, 1)), False),
    "groups_cut_channels": (group_norm(AFFINE, groups=9, **BY_CHANNEL), False),
    "images_together": (group_norm(AFFINE, grouped=[1, 4, -1], **BY_CHANNEL), False),
    "planes": (group_norm(AFFINE, first="c = Relu(x) ", **BY_CHANNEL), False),
    "inner_output": (group_norm("y = Relu(r) z = Neg(n)"), False),
    "copied_size": (
        case(
            (2, 24, 9, 11),
            LAST + NORM + "y = Relu(r)",
            s=(4,),
            t=(4,),
            grouped=[0, 4, -1],
            shape=[0, 0, 9, -1],
        ),
        False,
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_the_forms_of_exporters_and_their_lookalikes(host, tmp_path, name):
    example, stays = FORMS[name]
    file, _, feeds, expected = compiled(example, tmp_path)
    assert_within_range(host.run(file, feeds, [ENGINE]), expected, 1e-5)
    assert ("moments" in steps_of(file, feeds, tmp_path)) == stays


@pytest.mark.parametrize("seed", range(12))
def test_random_maps_against_float64(tmp_path, seed):
    """ORT's own sums lose digits on large maps. Here the channels' means lie far from 0 and from
    each other, and the map is a slice whose neighbours are NaN."""
    rng = np.random.default_rng(seed)
    groups, size = [(9, 1), (1, 19), (32, 2), (3, 100)][seed % 4]
    channels = groups * size
    shape = [1 + seed % 3, channels, *rng.integers(1, 1500 / channels**0.5, 2).tolist()]
    scale, shift = np.float32(rng.normal(size=(2, groups)))
    example = case(
        (shape[0], channels + 2, *shape[2:]),
        "m = MaxPool<kernel_shape=[1,1]>(x) c = Slice(m, one, back, one) "
        + (NORM + "y = Identity(r)" if size > 1 else "y = InstanceNormalization(c, s, t)"),
        one=[1],
        back=[-1],
        s=scale,
        t=shift,
        **({"grouped": [0, groups, -1], "shape": shape} if size > 1 else {}),
    )
    file, _, feeds, _ = compiled(example, tmp_path)
    x = feeds["x"]
    x += np.float32(rng.normal(40, 3, (channels + 2, 1, 1)))
    x[:, [0, -1]] = np.nan
    tensors = x[:, 1:-1], scale.repeat(size), shift.repeat(size)
    wide = [torch.from_numpy(np.float64(one)) for one in tensors]
    expected = torch.nn.functional.group_norm(wide[0], groups, *wide[1:]).float().numpy()
    assert_within_range(engine_session(file)(feeds), [expected], 2e-6)
    assert "moments" in steps_of(file, feeds, tmp_path)


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.slow
def test_verification_looks_past_the_rounding_of_onnxruntime(tmp_path, opset):
    """A ReLU leaves many equal numbers, whose roundings in a long sum all lean one way."""
    example = case(
        (1, 3, 1500, 1500),
        "c = Conv(x, w, b) r = Relu(c) n = InstanceNormalization(r, s, s) y = Conv(n, v)",
        opset,
        w=np.float32([[1, -1, 0], [0, 1, -1], [1, 1, 1]]).reshape(3, 3, 1, 1),
        b=np.float32([-0.2, -0.3, -1.5]),
        s=np.ones(3, "float32"),
        v=(3, 3, 1, 1),
    )
    model = example.build()[0]
    file, report = compile_model(model, tmp_path, "cpu")
    assert report["verification"]["done"]
    pair = [tmp_path / "source.onnx", file][:: 1 if opset == 11 else -1]
    for verification in report["verification"], verify(*pair):
        assert ["sums in float64" in x for x in verification["unchecked"]] == [True]
    model.graph.node[2].attribute.append(onnx.helper.make_attribute("epsilon", 0.01))
    assert not verify(save(model, tmp_path / "other.onnx"), file, status=1)["agree"]
