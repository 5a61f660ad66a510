import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import onnx_graft
from helpers.installed import PICTURES, TRUTH, assert_finds_the_shapes
from helpers.models import parse
from helpers.product import ROOT
from onnx_graft import BadInputError, Detector

FILES = sorted(PICTURES.iterdir())


@pytest.fixture(scope="module")
def detector(detector_file):
    return Detector(detector_file, batch=3)


def pixels(file):
    return np.asarray(Image.open(file))


def check(file, result):
    assert_finds_the_shapes(file, [(x.name, x.box) for x in result.detections])


def test_files_folders_and_arrays_in_any_mixture(detector, rng):
    assert [x.image for x in detector(PICTURES)] == FILES
    assert detector([]) == []
    for _ in range(5):
        files = [FILES[i] for i in rng.integers(len(FILES), size=7)]
        forms = [(str, pixels, lambda x: x)[i] for i in rng.integers(3, size=7)]
        results = detector(form(x) for form, x in zip(forms, files, strict=True))
        for file, form, result in zip(files, forms, results, strict=True):
            assert result.image == (None if form is pixels else file)
            check(file, result)


def test_layouts_of_arrays(detector):
    rgb = pixels(FILES[0])
    (expected,) = detector(rgb)
    bgr = np.ascontiguousarray(rgb[..., ::-1])
    for same in [bgr[..., ::-1], np.asfortranarray(rgb), np.dstack([rgb, rgb[..., :1]])]:
        assert detector(same) == [expected]
    for result in detector(np.stack([rgb, rgb])):
        check(FILES[0], result)
    assert detector(rgb[..., 0]) == detector(rgb[..., :1]) == detector(rgb[..., [0, 0, 0]])


@pytest.mark.parametrize(
    "array",
    [
        np.zeros((9, 9, 3), np.float32),
        np.zeros((3, 9, 9), np.uint8),
        np.zeros((0, 9, 3), np.uint8),
        np.zeros(9, np.uint8),
    ],
)
def test_other_arrays_are_refused(detector, array):
    with pytest.raises(BadInputError, match="no picture"):
        detector(array)


def test_other_objects_are_refused(detector):
    with pytest.raises(TypeError, match="JpegImageFile"):
        detector(Image.open(FILES[0]))


def test_a_bad_file_raises_or_is_reported(detector, tmp_path):
    shutil.copytree(PICTURES, tmp_path / "in")
    (tmp_path / "in/scene4.jpg").write_bytes(FILES[3].read_bytes()[:2000])
    with pytest.raises(BadInputError, match=r"cannot decode .*scene4"):
        detector(tmp_path / "in")
    results = detector(tmp_path / "in", keep_going=True, draw=tmp_path / "out")
    assert [x.image.name for x in results if x.error] == ["scene4.jpg"]
    assert {x.name for x in (tmp_path / "out").iterdir()} == set(TRUTH) - {"scene4.jpg"}


def test_threads_share_one(detector):
    with ThreadPoolExecutor(4) as pool:
        for file, (result,) in zip(FILES * 4, pool.map(detector, FILES * 4), strict=True):
            check(file, result)


@pytest.mark.parametrize("kind", ["arrays", "files"])
def test_it_releases_the_gil(detector, kind):
    """With switching by time off, another thread runs only if the call lets go."""
    images = [pixels(FILES[0]) if kind == "arrays" else FILES[0]] * 100
    detector(images[:1])  # so that it imports nothing more
    events = []
    worker = threading.Thread(target=lambda: (detector(images), events.append("returned")))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker.start()
        events.append("ran meanwhile")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert events == ["ran meanwhile", "returned"]


@pytest.mark.parametrize(
    ("task", "extras", "field", "expected"),
    [
        ("pose", [1, 2, 0.5, 3, 4, 0.25], "keypoints", [(1, 2, 0.5), (3, 4, 0.25)]),
        ("obb", [0.5], "rotated_box", (50, 60, 20, 10, 0.5)),
    ],
)
def test_keypoints_and_angles(tmp_path, task, extras, field, expected):
    head = np.float32([[50, 60, 20, 10, score, *extras] for score in (0.75, 0.5)]).T
    np.save(tmp_path / "head.npy", np.ascontiguousarray(head))
    detector = Detector(ROOT / f"tests/formats/v1-fused-{task}.onnx")
    (found,) = detector(tmp_path / "head.npy")[0].detections
    assert (detector.task, found.class_id, getattr(found, field)) == (task, 0, expected)


def test_masks():
    """One box over the whole picture, whose one prototype is above 0 in the upper right corner."""
    head = np.zeros((1, 6, 40), np.float32)
    head[0, :, 0] = [16, 8, 32, 16, 0.9, 1]
    corner = np.full((1, 1, 16, 32), -1, np.float32)
    corner[..., :4, 20:] = 1
    graph = """g (float[1,3,16,32] x) => (float[1,6,40] y, float[1,1,16,32] p) {
        m = ReduceMean<keepdims=0>(x) z = Sub(m, m) y = Add(head, z) p = Add(corner, z) }"""
    model = onnx_graft.convert(
        parse(graph, head=head, corner=corner), nms="fused", head="yolov8-seg"
    ).model
    (found,) = Detector(model)(np.zeros((16, 32, 3), np.uint8))[0].detections
    np.testing.assert_array_equal(found.mask.to_array(), corner[0, 0] > 0)


def test_a_provider_that_is_absent_is_an_error(detector_file):
    with pytest.raises(BadInputError, match=r"(?i)rocm"):
        Detector(detector_file, provider="rocm")
