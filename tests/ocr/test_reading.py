"""`graft ocr` with trained models, on pictures whose text is known."""

import shutil

import numpy as np
import onnx
import pytest
import yaml
from PIL import Image

from helpers.engines import compile_model
from helpers.pages import LINES, WORDS, model_options, page, read, texts
from helpers.product import SHAPES, convert, graft, inspect


@pytest.fixture
def picture(tmp_path):
    page()[0].save(tmp_path / "page.png")
    return tmp_path / "page.png"


def letters(lines):
    """The Chinese models of PP-OCRv4 drop some spaces."""
    return [x.replace(" ", "") for x in lines]


@pytest.mark.parametrize("family", ["v6", "v4", "paddle"])
def test_each_family_reads_a_page(ocr_models, picture, family):
    options = model_options(ocr_models, family)
    if family != "v6":
        options += ["--cls", ocr_models[f"{family} cls"]]
    if family == "paddle":
        options += ["--dict", ocr_models["dictionary"]]
    done = graft("ocr", picture, *options)
    assert "arning" not in done.stderr
    assert letters(done.stdout.splitlines()) == letters(LINES)


def test_polygons_and_reading_order(compiled, tmp_path):
    picture, labels = page(
        [["Coffee", "4.20"], ["Bread and cheese", "11.75"], "Thank you"], (640, 200)
    )
    picture.save(tmp_path / "bill.png")
    (result,) = read(tmp_path / "bill.png", *compiled)
    assert set(result) == {"image", "lines"}
    assert texts(result) == [text for _, text in labels]
    for line, (corners, _) in zip(result["lines"], labels, strict=True):
        assert set(line) == {"polygon", "text", "score"}
        assert 0.9 < line["score"] <= 1
        np.testing.assert_allclose(line["polygon"], corners, atol=9)


@pytest.mark.parametrize("with_classifier", [False, True])
def test_a_rotated_photo(compiled, ocr_models, tmp_path, with_classifier):
    picture, labels = page()
    angles = [7, 90, 180, 270, 135, -35]
    for angle in angles:
        picture.rotate(angle, Image.BICUBIC, True, fillcolor="white").save(
            tmp_path / f"{angle}.png"
        )
    files = [tmp_path / f"{x}.png" for x in angles]
    options = ["--cls", ocr_models["v4 cls"]] if with_classifier else []
    results = read(*files, *compiled, *options, "--max-side", 640)
    for angle, file, result in zip(np.radians(angles), files, results, strict=True):
        assert texts(result) == LINES, file.name
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        expected = (labels[0][0] - np.divide(picture.size, 2)) @ turn + np.divide(
            Image.open(file).size, 2
        )
        np.testing.assert_allclose(result["lines"][0]["polygon"], expected, atol=12)


def test_the_classifier_finds_one_line_that_is_upside_down(compiled, ocr_models, tmp_path):
    picture = page(
        ["Graft reads this page", "from the top down", "garden window", "Thank you very much"]
    )[0]
    picture.paste(picture.crop((0, 124, 240, 176)).rotate(180), (0, 124))
    picture.save(tmp_path / "page.png")
    (result,) = read(tmp_path / "page.png", *compiled, "--cls", ocr_models["v4 cls"])
    assert texts(result)[2] == "garden window"


def test_odd_pictures_and_bad_files(compiled, tmp_path, rng):
    Image.new("RGB", (600, 800), "white").save(tmp_path / "1 blank.png")
    Image.new("RGB", (1, 1)).save(tmp_path / "2 pixel.png")
    (tmp_path / "3 broken.jpg").write_bytes(b"\xff\xd8 no picture")
    page(["Hello"], (80, 60), 14)[0].crop((16, 18, 60, 38)).save(tmp_path / "4 tiny.png")
    words = list(rng.choice(WORDS, 90))
    strip, labels = page([" ".join(words)], (9000, 80), 24)
    strip.crop((0, 10, labels[0][0][1][0] + 20, 60)).save(tmp_path / "5 strip.png")
    Image.new("RGB", (3, 20000), "white").save(tmp_path / "6 pole.png")
    blank, pixel, broken, tiny, long, pole = read(tmp_path, *compiled, status=2)
    assert blank["lines"] == pixel["lines"] == pole["lines"] == []
    assert "3 broken.jpg" in broken["error"]
    assert texts(tiny) == ["Hello"]
    assert "".join(letters(texts(long))) == "".join(words)


def test_threads_change_nothing(compiled, tmp_path):
    for i in range(4):
        page(LINES[i:], (400, 250))[0].save(tmp_path / f"{i}.png")
    one, two = (read(tmp_path, *compiled, "--threads", x, "--max-side", 400) for x in (1, 2))
    assert one == two
    assert [texts(x) for x in one] == [LINES[i:] for i in range(4)]
    printed = graft("ocr", tmp_path / "2.png", tmp_path / "3.png", *compiled).stdout
    assert (
        printed == f"==> {tmp_path}/2.png <==\nTotal 42.50\nThank you\n\n"
        f"==> {tmp_path}/3.png <==\nThank you\n"
    )


def test_the_drawing_can_be_read_itself(compiled, picture, tmp_path):
    graft("ocr", picture, *compiled, "--draw", tmp_path / "out")
    drawing = Image.open(tmp_path / "out/page.png")
    assert drawing.size == (960, 256)
    assert np.ptp(np.asarray(drawing)[:, :480], axis=2).max() > 50  # the outlines have colour
    drawing.crop((480, 0, 960, 256)).save(tmp_path / "right.png")
    assert texts(read(tmp_path / "right.png", *compiled)[0]) == LINES
    before = picture.read_bytes()
    graft("ocr", picture, *compiled, "--draw", tmp_path, status=2)
    assert picture.read_bytes() == before


def test_models_of_a_fixed_size(ocr_models, tmp_path):
    """Lines that are wider than the recogniser are read in pieces."""
    options = []
    for part, shape in ("det", [1, 3, 320, 640]), ("rec", [2, 3, 48, 320]):
        model = onnx.load(ocr_models[f"v6 {part}"])
        for dim, size in zip(model.graph.input[0].type.tensor_type.shape.dim, shape, strict=True):
            dim.dim_value = size
        onnx.save(model, tmp_path / f"{part}.onnx")
        options += [f"--{part}", tmp_path / f"{part}.onnx"]
    lines = ["the quick brown fox jumps over the lazy dog again", *LINES[1:]]
    page(lines, (720, 256))[0].save(tmp_path / "page.png")
    assert texts(read(tmp_path / "page.png", *options)[0]) == lines


def test_models_that_are_compiled_for_tensorrt(ocr_models, picture, tmp_path):
    """On the CPU, within their profiles and in the buckets of a GPU."""
    options = []
    for part, shapes in (
        ("det", "1x3x64x64,1x3x64x64,1x3x512x512"),
        ("rec", "1x3x48x64,1x3x48x64,2x3x48x320"),
    ):
        file = tmp_path / f"{part}.onnx"
        graft(
            "compile",
            ocr_models[f"v6 {part}"],
            "-o",
            file,
            "--target",
            "tensorrt-10",
            "--shape",
            f"x={shapes}",
            "--no-verify",
        )
        options += [f"--{part}", file]
    assert texts(read(picture, *options, "--provider", "cpu")[0]) == LINES


def test_a_yml_gives_the_dictionary_and_the_thresholds(ocr_models, picture, tmp_path):
    normalise = {
        "NormalizeImage": {
            "scale": "1./255.",
            "mean": [0.485, 0.456, 0.406],
            "std": [0.229, 0.224, 0.225],
        }
    }
    steps = {"det": normalise, "rec": {"RecResizeImg": {"image_shape": [3, 48, 320]}}}
    characters = ocr_models["dictionary"].read_text().split("\n")
    decoders = {
        "det": {"name": "DBPostProcess", "thresh": 0.3, "box_thresh": 0.6, "unclip_ratio": 2.5},
        "rec": {"name": "CTCLabelDecode", "character_dict": [x for x in characters if x]},
    }
    for part in steps:
        folder = shutil.copytree(ocr_models[f"paddle {part}"], tmp_path / part)
        transforms = [{"DecodeImage": {"img_mode": "BGR"}}, steps[part]]
        config = {"PreProcess": {"transform_ops": transforms}, "PostProcess": decoders[part]}
        (folder / "inference.yml").write_text(yaml.safe_dump(config, allow_unicode=True))
    (result,) = read(picture, "--det", tmp_path / "det", "--rec", tmp_path / "rec")
    assert letters(texts(result)) == letters(LINES)
    (usual,) = read(picture, "--det", ocr_models["paddle det"], "--rec", tmp_path / "rec")
    assert result["lines"][0]["polygon"][0][1] < usual["lines"][0]["polygon"][0][1] - 3
    stored = [convert(tmp_path / x, tmp_path / f"{x}-onnx", "--no-verify")[0] for x in steps]
    assert read(picture, "--det", stored[0], "--rec", stored[1]) == [result]


def test_dictionaries(ocr_models, compiled, picture, tmp_path):
    (entry,) = (
        x.value for x in onnx.load(ocr_models["v6 rec"]).metadata_props if x.key == "character"
    )
    characters = entry.rstrip("\n").split("\n")
    file = tmp_path / "dict.txt"
    options = [picture, *compiled, "--dict", file, "--max-side", 480]
    swapped = [{"a": "@"}.get(x, x) for x in characters]
    for text in [
        "\ufeff" + "\r\n".join(swapped) + "\r\n\r\n",
        "\n\n".join(swapped),
        "\n".join([*swapped, " "]),
    ]:
        file.write_bytes(text.encode())
        assert texts(read(*options)[0]) == [x.replace("a", "@") for x in LINES]
    for wrong in characters[1:], [*characters, "x"], []:
        file.write_text("\n".join(wrong))
        message = graft("ocr", *options, status=2).stderr
        assert f"{len(wrong)} characters" in message
        assert f"{len(characters)}, for its" in message
    assert "--dict" in graft("ocr", picture, *model_options(ocr_models, "paddle"), status=2).stderr


@pytest.mark.parametrize(
    ("det", "rec", "cls", "message"),
    [
        ("v4 rec", "v4 det", "v4 cls", "no text recogniser"),
        ("v4 cls", "v4 rec", "v4 cls", "no text detector"),
        ("shapes", "v4 rec", "v4 cls", "no text detector"),
        ("v4 det", "shapes", "v4 cls", "no text recogniser"),
        ("v4 det", "v4 rec", "v4 det", "no classifier"),
    ],
)
def test_a_model_in_the_wrong_place(ocr_models, picture, det, rec, cls, message):
    det, rec, cls = (ocr_models.get(x, SHAPES / "shapes.onnx") for x in (det, rec, cls))
    assert (
        message in graft("ocr", picture, "--det", det, "--rec", rec, "--cls", cls, status=2).stderr
    )


@pytest.mark.parametrize("name", ["v6 det", "v4 rec", "paddle det", "paddle rec"])
def test_other_commands_know_a_text_model(ocr_models, picture, tmp_path, name):
    role = "detector" if "det" in name else "recogniser"
    report = inspect(ocr_models[name], tmp_path)
    assert (report["text_role"], report["head"]) == (role, None)
    assert "not-examined" not in report["findings"]
    message = graft("run", ocr_models[name], picture, status=2).stderr
    assert f"text {role}" in message
    assert "graft ocr" in message


def test_a_recogniser_with_an_open_height_compiles_whole(ocr_models, tmp_path):
    file, report = compile_model(ocr_models["v4 rec"], tmp_path, "cpu")
    assert (len(report["engines"]), report["fallbacks"]) == (1, [])
    assert report["verification"]["done"]
    assert onnx.load(file).graph.input[0].type.tensor_type.shape.dim[3].dim_value <= 0
