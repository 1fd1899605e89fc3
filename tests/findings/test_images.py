"""Faults of shap's image masker."""

import numpy as np
import pytest

from tests.findings.common import assert_close
from tests.findings.releases import fault

shap = pytest.importorskip("shap")


def total(images):
    return images.sum(axis=(1, 2, 3), dtype=float)


def explain(image, mask):
    return shap.Explainer(total, shap.maskers.Image(mask, image.shape))(image[None])


@fault("shap")
@pytest.mark.parametrize("mask", ["inpaint_telea", "inpaint_ns"])
def test_inpainting_of_floats(mask):
    pytest.importorskip("cv2")
    explanation = explain(np.full((2, 2, 3), 0.5), mask)
    assert_close(explanation.values.sum() + explanation.base_values[0], 6)


@pytest.mark.parametrize("dtype", [float, pytest.param(np.uint8, marks=fault("shap"))])
def test_mask_with_fractions(dtype):
    assert_close(explain(np.full((2, 2, 1), 200, dtype), 127.5).values, 200 - 127.5)
