"""mmcv's ops, the oracle of its nodes. A test file that imports this is skipped on Arm."""

import pytest

from helpers.product import X86

if not X86:
    pytest.importorskip("mmcv", reason="mmcv, the oracle, is installed only on x86-64")

import mmcv.ops
from mmcv.ops.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch

__all__ = ["mmcv", "multi_scale_deformable_attn_pytorch"]
