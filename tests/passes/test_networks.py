"""Networks of torchvision and timm, exported with a batch of 1, take a batch without a Loop."""

import functools

import numpy as np
import pytest
import timm
import torch
from torchvision import models

from helpers import exports
from helpers.batches import assert_as_alone
from helpers.product import convert, session

SIZE = 64


def small(name, **options):
    def make():
        model = timm.create_model(name, num_classes=10, **options)
        for module in model.modules():
            if isinstance(module, torch.nn.Linear) and not module.weight.any():
                module.reset_parameters()
        return model

    return make


def vision_transformer():
    model = models.VisionTransformer(SIZE, 16, 2, 2, 32, 64, num_classes=10)
    torch.nn.init.normal_(model.heads.head.weight)
    torch.nn.init.normal_(model.class_token)
    return model


NETWORKS = {
    "channel shuffle": lambda: models.shufflenet_v2_x0_5(num_classes=10),
    "class token": vision_transformer,
    "shifted windows": lambda: models.SwinTransformer(
        [4, 4], 16, [2, 2], [2, 4], [4, 4], num_classes=10
    ),
    "two tokens": small("deit_tiny_distilled_patch16_224", img_size=SIZE, depth=2),
    "window attention": small(
        "swin_tiny_patch4_window7_224",
        img_size=SIZE,
        window_size=4,
        embed_dim=24,
        depths=(2, 2),
        num_heads=(2, 4),
    ),
    "patches as a batch": small("mobilevit_xxs"),
    "split attention": small("resnest14d", stem_width=8, base_width=8),
    "recurrent": small("sequencer2d_s", layers=(1, 1, 1, 1)),
    "einsum": small("mvitv2_tiny", img_size=SIZE),
}


@functools.cache
def exported(name, batch=1):
    torch.manual_seed(0)
    return exports.export(exports.calibrated(NETWORKS[name](), SIZE), (SIZE, SIZE), batch, opset=17)


@pytest.mark.parametrize("name", NETWORKS)
def test_each_image_gets_what_it_gets_alone(tmp_path, rng, name):
    path, report = convert(exported(name), tmp_path, "--dynamic-batch")
    assert report["looped_nodes"] == 0
    images = rng.random((5, 3, SIZE, SIZE), np.float32)
    (scores,) = assert_as_alone(exported(name), path, images, sizes=(1, 5), tolerance=1e-4)
    assert np.ptp(scores, axis=0).max() > 1e-3


@pytest.mark.parametrize("name", ["channel shuffle", "class token", "window attention"])
def test_an_export_of_two_images_too(tmp_path, rng, name):
    path, _ = convert(exported(name, 2), tmp_path, "--dynamic-batch")
    assert_as_alone(
        exported(name), path, rng.random((3, 3, SIZE, SIZE), np.float32), tolerance=1e-4
    )


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.slow
def test_float16_with_a_dynamic_batch(tmp_path, rng, name):
    images = rng.random((2, 3, SIZE, SIZE), np.float32)
    np.save(tmp_path / "images.npy", images)
    job = ["--dynamic-batch", "--fp16", "--sample", tmp_path / "images.npy"]
    path, report = convert(exported(name), tmp_path, *job)
    assert report["fp16"]["nodes"] > 20
    expected = np.concatenate([session(exported(name))(x[None])[0] for x in images])
    np.testing.assert_allclose(session(path)(images)[0], expected, atol=0.02 * abs(expected).max())
