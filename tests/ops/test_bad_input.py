"""Whatever a node is given, it answers or names the fault. A crash or a hang ends the host, which
fails the test; the sanitized host also sees each stray read."""

import copy
import functools

import numpy as np
import pytest

from helpers.cases import MAKERS, cases
from helpers.cases.case import pick
from helpers.product import HostError

WILD_FLOATS = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e9, -1e9, 2.0**24, 3e4, 1e-40, 0, -1]
WILD_INTEGERS = [0, -1, -7, 2**31 - 1, -(2**31), 2**24, 1025]

known = functools.cache(lambda name: [x for x in cases(name, 12) if x.expected[0].size])


def wild_values(rng, case):
    name = pick(rng, *case.feeds)
    array = case.inputs[name]
    wild = WILD_FLOATS if array.dtype.kind == "f" else WILD_INTEGERS
    if array.dtype == np.int64:
        wild = [*wild, 2**63 - 1, -(2**63), 2**32]
    hit = rng.random(array.shape) < pick(rng, 0.02, 0.3, 1)
    if name == "rois" and array.shape[1] > 4 and rng.random() < 0.8:
        hit[:, 0] = False  # or the index would end the run before the corners are read
    with np.errstate(over="ignore"):
        array[hit] = rng.choice(np.array(wild), hit.sum())


def wild_shape(rng, case):
    name = pick(rng, *case.feeds)
    shape = list(case.inputs[name].shape) or [1]
    axis = rng.integers(len(shape))
    shape[axis : axis + 1] = pick(rng, [], [0], [1], [shape[axis] + 1], [1, shape[axis]])
    case.inputs[name] = np.resize(case.inputs[name], shape)


def empty_axis(rng, case):
    """The same size becomes 0 in all inputs, so that they still fit. Another may then be huge."""
    sizes = [n for x in case.feeds.values() for n in x.shape]
    gone, huge = pick(rng, *sizes), pick(rng, *sizes)
    for name, array in case.feeds.items():
        shape = [0 if n == gone else n for n in array.shape]
        if 0 in shape and huge in shape:
            shape[shape.index(huge)] = 2**40
        case.inputs[name] = np.zeros(shape, array.dtype)


def wild_attribute(rng, case):
    if not case.attributes:
        return
    name = pick(rng, *case.attributes)
    old = case.attributes.pop(name)
    number = pick(rng, *map(float, WILD_FLOATS), *WILD_INTEGERS, 2**63 - 1, -(2**63))
    if name == "scale_factor" and 2 < number < 1e7:
        return  # that would be a fair request for gigabytes
    if rng.random() < 0.9:
        usual = [number] * len(old) if isinstance(old, list) else number
        case.attributes[name] = pick(rng, usual, usual, usual, [number] * 3, "text")


@pytest.mark.parametrize("name", MAKERS)
def test_an_answer_or_an_error(host, name, rng):
    outcomes = set()
    for trial in range(100):
        case = copy.deepcopy(pick(rng, *known(name)))
        [wild_values, wild_values, wild_shape, empty_axis, wild_attribute][trial % 5](rng, case)
        try:
            outputs = host.run(case.model(), case.feeds)
            assert [x.dtype for x in outputs] == [x.dtype for x in case.expected]
            outcomes.add("answer")
        except HostError as error:
            assert f"{case.op}: " in str(error)
            assert "bad_alloc" not in str(error)
            outcomes.add("error")
    assert outcomes == {"answer", "error"}


def changed(name, attributes=None, **inputs):
    case = copy.deepcopy(known(name)[0])
    case.attributes |= attributes or {}
    case.inputs |= {key: edit(case.inputs[key]) for key, edit in inputs.items()}
    case.constant = set()
    return case


@pytest.mark.parametrize(
    ("name", "attributes", "inputs", "message"),
    [
        ("MMCVRoiAlign", {}, {"rois": lambda x: x[:, 1:]}, r"'rois' has the shape .*\[\?,5\]"),
        ("MMCVRoiAlign", {"mode": "mean"}, {}, "'mean'; expected one of avg, max"),
        ("MMCVRoiAlign", {"output_width": 10**9}, {}, "expected 1 to 1024"),
        ("RoiAlign", {"format_version": 2}, {}, "use a newer libgraft_ops"),
        ("MMCVMultiLevelRoiAlign", {"featmap_strides": [0.0] * 4}, {}, "expected over 0"),
        ("MMCVModulatedDeformConv2d", {}, {"mask": lambda x: x[:, 1:]}, "'mask' has the shape"),
        ("MMCVDeformConv2d", {}, {"w": lambda x: np.tile(x, (1, 1, 99, 1))}, "the kernel spans"),
        ("MMCVDeformConv2d", {"stride": [0, 1]}, {}, "'stride' is 0"),
        ("grid_sampler", {"padding_mode": 3}, {}, "'padding_mode' is 3; expected 0 to 2"),
        ("TRTBicubicInterpolate", {"scale_factor": [1e5, 1e5]}, {}, r"limit is 2\^32 elements"),
        ("cummax", {"dim": 9}, {}, "'dim' is 9"),
    ],
)
def test_the_error_names_the_cause(host, name, attributes, inputs, message):
    case = changed(name, attributes, **inputs)
    with pytest.raises(HostError, match=message):
        host.run(case.model(), case.feeds)


@pytest.mark.parametrize(
    ("name", "attributes", "inputs", "message"),
    [
        ("MMCVRoiAlign", {}, {"rois": lambda x: x * 0 + 9}, "RoI 0 has the batch index 9"),
        ("MMCVRoiAlign", {}, {"rois": lambda x: x * np.nan}, "has the batch index nan"),
        ("RoiAlign", {}, {"images": lambda x: x * 0 - 1}, "has the batch index -1"),
        (
            "MMCVRoIAlignRotated",
            {"sampling_ratio": 0},
            {"rois": lambda x: x * 0 + np.float32([0, 0, 0, 1e6, 1e6, 0])},
            "samples in each of",
        ),
        ("MMCVMultiScaleDeformableAttention", {}, {"starts": lambda x: x + 1}, "'value' has"),
        ("GatherTopk", {}, {"indices": lambda x: x * 0 + 99}, "'indices' has 99; the axis has"),
        ("DeformableAttention", {}, {"shapes": lambda x: x + 1}, "'value' has"),
    ],
)
def test_bad_data_is_an_error_or_on_a_gpu_no_number(host, name, attributes, inputs, message):
    """A GPU kernel could raise an error only by making the host wait."""
    case = changed(name, attributes, **inputs)
    if host.gpu:
        y = host.run(case.model(), case.feeds)[0]
        assert y.size > 0
        assert (np.isnan(y) if y.dtype.kind == "f" else y == np.iinfo(y.dtype).min).all()
    else:
        with pytest.raises(HostError, match=message):
            host.run(case.model(), case.feeds)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38])
@pytest.mark.parametrize(
    ("name", "attributes", "coordinates"),
    [
        ("MMCVRoiAlign", {"mode": "avg"}, "rois"),
        ("MMCVRoiAlign", {"mode": "max"}, "rois"),
        ("MMCVRoIAlignRotated", {}, "rois"),
        ("MMCVDeformConv2d", {}, "offset"),
        ("grid_sampler", {"padding_mode": 0}, "grid"),
        ("MMCVMultiScaleDeformableAttention", {}, "locations"),
    ],
)
def test_a_place_that_is_nowhere_reads_zero(host, name, attributes, coordinates, value):
    case = changed(name, attributes)
    with np.errstate(over="ignore"):
        case.inputs[coordinates][..., 1 if coordinates == "rois" else 0 :] = value
    assert not host.run(case.model(), case.feeds)[0].any()
