"""--lower on the op catalogue: the file must give the oracle's result with no library."""

import numpy as np
import onnx
import pytest
import torch
import torchvision

from helpers.cases import MAKERS, cases
from helpers.models import declare, model_of, parse
from helpers.product import convert, refusal, session

NO_FORM = [
    "MMCVRoIAlignRotated",
    "MMCVMultiLevelRotatedRoiAlign",
    "MMCVRotatedFeatureAlign",
    "TRTBatchedRotatedNMS",
    "TRTBatchedBEVNMS",
    "NMSRotated",
    "NMSMatch",
    "SoftNonMaxSuppression",
    "cummax",
    "cummin",
]


def filled(name, count):
    """Cases without an empty input, which no export declares."""
    found = [x for x in cases(name, 3 * count) if all(v.size for v in x.feeds.values())]
    return found[:count]


def varies(case):
    largest = case.attributes.get("mode") == "max" or case.attributes.get("pool_mode") == 0
    return case.op.startswith("MMCV") and largest and case.attributes["sampling_ratio"] == 0


@pytest.mark.parametrize("name", sorted(set(MAKERS) - set(NO_FORM)))
def test_the_standard_form_agrees_with_the_oracle(name, tmp_path):
    for seed, case in enumerate(filled(name, 12)):
        model = case.model(shapes=True, opset=[11, 13, 17, 20][seed % 4])
        path, report = convert(model, tmp_path, "--lower")
        if varies(case):
            assert "varying number of samples" in report["warnings"][0]
            continue
        assert len(report["lowered"]) == 1
        assert [x.domain for x in onnx.load(path).opset_import] == [""]
        case.check(session(path, with_ops=False)(*case.feeds.values()))


@pytest.mark.parametrize("name", NO_FORM)
def test_an_op_without_a_standard_form_is_listed_and_stays(name, tmp_path):
    case = filled(name, 2)[0]
    path, report = convert(case.model(shapes=True), tmp_path, "--lower", "--no-verify")
    assert report["lowered"] == []
    assert case.op in report["warnings"][0]
    assert "is not lowered: it has no standard form" in report["warnings"][0]
    case.check(session(path)(*case.feeds.values()))


@pytest.mark.parametrize("name", ["MMCVDeformConv2d", "ModulatedDeformConv2d", "DeformConv"])
def test_deformable_convolution_for_a_runtime_without_the_op(host, name, tmp_path):
    for case in filled(name, 4):
        path, report = convert(case.model(shapes=True), tmp_path, "--lower", "--opset", 17)
        assert (report["opset"], report["warnings"]) == (17, [])
        case.check(host.run(path, case.feeds, libraries=()))


@pytest.mark.parametrize(
    "name", ["MMCVRoiAlign", "MMCVMultiLevelRoiAlign", "MMCVCornerPool", "mmcv.NonMaxSuppression"]
)
@pytest.mark.slow
def test_open_sizes_stay_open_and_may_be_empty(name, tmp_path):
    for case in cases(name, 15):
        if varies(case):
            continue
        model = case.model(shapes=True)
        for value in model.graph.input:
            dims = value.type.tensor_type.shape.dim
            for axis in range(len(dims) if len(dims) == 4 else 1):
                dims[axis].dim_param = f"{value.name}{axis}"
        path, _ = convert(model, tmp_path, "--lower")
        case.check(session(path, with_ops=False)(*case.feeds.values()))


@pytest.mark.parametrize(
    ("name", "coordinates", "options"),
    [
        ("grid_sampler", "grid", ()),
        ("GridSample", "grid", ()),
        ("MMCVMultiScaleDeformableAttention", "locations", ()),
        ("MMCVDeformConv2d", "offset", ()),
        ("MMCVDeformConv2d", "offset", ("--opset", 17)),
        ("MMCVRoiAlign", "rois", ()),
        ("ROIAlign_TRT", "rois", ()),
    ],
)
def test_a_place_that_is_nowhere_reads_what_the_op_reads(tmp_path, rng, name, coordinates, options):
    """ORT's own GridSample reads the map's corner for most of these. The op's results are held to
    its contract in test_bad_input.py."""
    for case in filled(name, 8):
        if varies(case) or min(case.inputs[next(iter(case.inputs))].shape[2:]) == 1:
            continue
        case.constant.discard(coordinates)
        model = case.model(shapes=True)
        run = session(convert(model, tmp_path, "--lower", *options)[0], with_ops=False)
        places = case.inputs[coordinates][..., -4 if coordinates == "rois" else 0 :]
        wild = rng.random(places.shape[:-1] if coordinates == "rois" else places.shape) < 0.3
        values = [np.nan, np.inf, -np.inf, 1e20, -3e38, 1e9]
        if case.attributes.get("padding_mode") in (2, "reflection"):
            values = [np.nan]  # nowhere else does a far place mean nothing
        places[wild] = rng.choice(values, places[wild].shape[:1] + (1,) * (coordinates == "rois"))
        case.expected = session(model)(*case.feeds.values())
        case.check(run(*case.feeds.values()))


def test_a_node_in_a_nested_graph(tmp_path):
    case = filled("grid_sampler", 2)[0]
    inner = case.model(shapes=True).graph
    branch = onnx.helper.make_graph(inner.node, "branch", [], inner.output)
    node = onnx.helper.make_node("If", ["yes"], ["y"], then_branch=branch, else_branch=branch)
    yes = onnx.numpy_helper.from_array(np.array(True), "yes")
    model = model_of([node], inner.input, [declare("y", np.float32)], 20, [yes])
    model.opset_import.add(domain=case.domain, version=1)
    path, report = convert(model, tmp_path, "--lower")
    assert len(report["lowered"]) == 2
    case.check(session(path, with_ops=False)(*case.feeds.values()))


def test_a_model_that_does_not_run_on_generated_inputs_is_said_to_be_unchecked(tmp_path):
    model = parse(
        """g (float[1,2,8,8] x, float[3,5] rois) => (float[3,2,7,7] y) {
            shifted = Add(rois, seven)
            y = mmcv.MMCVRoiAlign<mode="avg">(x, shifted)
        }""",
        seven=np.float32(7),
    )
    model.opset_import.add(domain="mmcv", version=1)
    check = convert(model, tmp_path, "--lower")[1]["verification"]
    assert not check["done"]
    assert "the whole model, only each replaced node alone" in check["unchecked"][0]
    assert "has the batch index 7" in check["unchecked"][0]


def test_refusals(tmp_path):
    case = filled("MMCVRoiAlign", 2)[0]
    model = case.model(shapes=True, opset=13)
    assert "needs 16 or more" in refusal(model, tmp_path, "--lower", "--opset", 13)
    assert "--fuse would undo --lower" in refusal(model, tmp_path, "--lower", "--fuse")
    case.attributes["output_height"] = -3
    assert "'output_height' is -3" in refusal(case.model(shapes=True), tmp_path, "--lower")


def test_an_inverted_box_reads_what_torchvision_reads(tmp_path, rng):
    """With an adaptive number of samples, ORT's own RoiAlign fails on it."""
    text = """g (float[1,3,20,20] x, float[4,5] rois) => (float[4,3,2,2] y) {
        y = mmcv.MMCVRoiAlign<output_height=2, output_width=2, sampling_ratio=0,
                              mode="avg">(x, rois)
    }"""
    model = parse(text)
    model.opset_import.add(domain="mmcv", version=1)
    x = rng.random((1, 3, 20, 20), np.float32)
    rois = np.float32([[0, 2, 2, 9, 9], [0, 9, 2, 8, 9], [0, 2, 9, 9, 8], [0, 18, 18, 2, 2]])
    expected = torchvision.ops.roi_align(torch.tensor(x), torch.tensor(rois), 2, aligned=True)
    (actual,) = session(convert(model, tmp_path, "--lower")[0], with_ops=False)(x, rois)
    np.testing.assert_allclose(actual, expected, atol=1e-6)
