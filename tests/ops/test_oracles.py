"""Each op against its oracle, in each ORT, with each SIMD target, and under the sanitizers."""

import functools

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from helpers.cases import MAKERS, cases
from helpers.product import OPS

known = functools.cache(lambda name: cases(name, 40))


@pytest.mark.parametrize("name", MAKERS)
def test_agrees_with_the_oracle(host, name):
    for seed, case in enumerate(known(name)):
        case.check(host.run(case.model(shapes=seed % 2 == 0), case.feeds))
    assert sum(case.expected[0].size > 0 for case in known(name)) >= 15


@pytest.mark.parametrize("name", sorted(set(MAKERS) - {"GatherTopk", "TRTInstanceNormalization"}))
def test_ort_learns_the_shapes_as_it_loads(name):
    options = ort.SessionOptions()
    options.register_custom_ops_library(str(OPS))
    varying = ("NMS" in name and "TRT" not in name) or "Suppression" in name
    for case in known(name)[:10]:
        model = case.model(shapes=True)
        for output in model.graph.output:
            output.CopyFrom(onnx.ValueInfoProto(name=output.name))
        outputs = ort.InferenceSession(model.SerializeToString(), options).get_outputs()
        for found, wanted in zip(
            outputs[:2], case.expected[:2], strict=True
        ):  # a third is optional
            assert found.shape[varying:] == list(np.shape(wanted))[varying:]
            assert not varying or isinstance(found.shape[0], str)
