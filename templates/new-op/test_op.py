"""The op against NumPy and PyTorch."""

import importlib.util
import itertools
import tempfile
import unittest

import numpy as np
import onnx

from model import load, make_model, reference


class OpTest(unittest.TestCase):
    def test_agrees_with_numpy(self) -> None:
        rng = np.random.default_rng(0)
        shapes = [(), (0, 3), (1,), (5, 7), (2, 3, 129, 131)]
        for dtype, shape in itertools.product([np.float32, np.float16], shapes):
            with self.subTest(dtype=dtype, shape=shape):
                x, gate = (np.asarray(rng.normal(0, 2, shape), dtype) for _ in range(2))
                (y,) = load(make_model(dtype, 1.5)).run(None, {"x": x, "gate": gate})
                self.assertEqual((y.dtype, y.shape), (dtype, shape))
                tolerance = 1e-3 if dtype == np.float16 else 1e-6
                np.testing.assert_allclose(y, reference(x, gate, 1.5), tolerance)

    def test_names_a_wrong_shape(self) -> None:
        feeds = {"x": np.zeros((2, 3), np.float32), "gate": np.zeros(3, np.float32)}
        with self.assertRaisesRegex(Exception, r"'gate' has the shape \[3\]; expected \[2,3\]"):
            load(make_model()).run(None, feeds)

    def test_names_a_wrong_attribute(self) -> None:
        with self.assertRaisesRegex(Exception, "the attribute 'limit' is -1"):
            load(make_model(limit=-1))

    @unittest.skipUnless(importlib.util.find_spec("torch"), "PyTorch is not installed")
    def test_an_export_agrees_with_pytorch(self) -> None:
        import torch

        from export_torch import Network, export

        torch.manual_seed(0)
        network, x = Network(), torch.randn(4, 3, 8, 8)
        with tempfile.TemporaryDirectory() as folder:
            export(network, f"{folder}/model.onnx")
            model = onnx.load(f"{folder}/model.onnx")
        self.assertIn("TemplateOp", [node.op_type for node in model.graph.node])
        (y,) = load(model).run(None, {"x": x.numpy()})
        np.testing.assert_allclose(y, network(x).detach().numpy(), atol=5e-3)  # a GPU may use TF32
