"""Whole detectors with random weights, for --fuse. The benchmarks export them too."""

import io

import onnx
import torch
import torchvision
from torch import nn
from ultralytics.nn.tasks import RTDETRDetectionModel


def export(model, example, outputs, **options):
    buffer = io.BytesIO()
    torch.onnx.export(
        model.eval(),
        (example,),
        buffer,
        input_names=["images"],
        output_names=outputs,
        opset_version=17,
        dynamo=False,
        **options,
    )
    return onnx.load_from_string(buffer.getvalue())


def set_norms(network, images):
    """Batch norm is set from data, or the output would not depend on the picture."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        network.train()(images)


def mask_rcnn(backbone, size, proposals, detections):
    torch.manual_seed(0)
    features = torchvision.models.detection.backbone_utils.resnet_fpn_backbone(
        backbone_name=backbone, weights=None, norm_layer=nn.BatchNorm2d, trainable_layers=5
    )
    set_norms(features, torch.randn(2, 3, 128, 128))
    model = torchvision.models.detection.MaskRCNN(
        features,
        num_classes=5,
        min_size=min(size),
        max_size=max(size),
        rpn_post_nms_top_n_test=proposals,
        box_detections_per_img=detections,
    )
    model.roi_heads.box_predictor.cls_score.weight.data *= 5  # so that scores lie well apart
    return export(model, torch.rand(1, 3, *size), ["boxes", "labels", "scores", "masks"])


def rt_detr(side, config="rtdetr-l.yaml", dynamic=False):
    torch.manual_seed(0)
    model = RTDETRDetectionModel(config, nc=5, verbose=False)
    set_norms(model, torch.rand(2, 3, 160, 160))
    for name, weights in model.named_parameters():  # these start at 0, and would hide the decoder
        if weights.ndim == 2 and not weights.any():
            weights.data.normal_(0, 0.3 if "sampling" in name else 0.03)
    model.eval().fuse(verbose=False)
    model.model[-1].export = True
    axes = {"images": {0: "batch", 2: "height", 3: "width"}} if dynamic else None
    return export(model, torch.rand(1, 3, side, side), ["output0"], dynamic_axes=axes)
