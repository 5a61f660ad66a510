import sys

import numpy as np
import pytest

import onnx_graft
from helpers import manual
from helpers.installed import run
from helpers.pages import LINES, icdar, page


def test_files_arrays_and_scores(ocr_models, tmp_path):
    picture, labels = page()
    picture.save(tmp_path / "a.png")
    (tmp_path / "a.txt").write_text(icdar(labels))
    models = {"det": ocr_models["v6 det"], "rec": ocr_models["v6 rec"]}
    ocr = onnx_graft.Ocr(**models)
    file, array, missing = ocr(
        [tmp_path / "a.png", np.asarray(picture), "none.png"], keep_going=True
    )
    assert (file.image, file.text) == (tmp_path / "a.png", "\n".join(LINES))
    assert (array.image, array.lines) == (None, file.lines)
    np.testing.assert_allclose(file.lines[0].polygon, labels[0][0], atol=9)
    assert "none.png" in missing.error
    assert onnx_graft.eval(data=tmp_path, **models).models[0].metrics["word_recall"] == 1
    with pytest.raises(onnx_graft.BadInputError, match="no text recogniser"):
        onnx_graft.Ocr(models["rec"], models["det"])


def test_the_example_of_the_manual(ocr_models, tmp_path):
    page()[0].save(tmp_path / "receipt.jpg")
    for part in "det", "rec":
        (tmp_path / f"PP-OCRv5_mobile_{part}").symlink_to(ocr_models[f"v6 {part}"])
    (script,) = manual.blocks("docs/ocr.md", "python")
    assert LINES[0] in run(sys.executable, "-c", script, cwd=tmp_path).stdout
