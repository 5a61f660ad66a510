"""Each output gets a verdict, and "verified" is said only of what could have differed."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

from helpers.engines import compile_model, engine_session, sample_files
from helpers.models import parse
from helpers.product import SHAPES, convert, graft, refusal, save, session, verify

RNG = np.random.default_rng(1)
W = RNG.normal(0, 0.3, (64, 64)).astype("float32")


def verdicts(report):
    return {x["name"]: x["verdict"] for x in report.get("verification", report)["outputs"]}


def pair(folder, text, first, second, opset=17, **weights):
    return [
        save(parse(text.replace("BODY", body), opset, **weights), folder / f"{name}.onnx")
        for name, body in (("first", first), ("second", second))
    ]


NEVER_FINITE = "a = MatMul(x, w) b = Abs(a) c = Sub(k, b) bad = Sqrt(c)"


def test_an_output_that_is_never_finite_is_not_verified(tmp_path):
    text = f"g (float[1,64] x) => (float[1,64] bad) {{ {NEVER_FINITE} }}"
    model = parse(text, w=W, k=np.float32(-1))
    path, report = convert(model, tmp_path, "--dynamic-batch")
    assert not report["verification"]["done"]
    assert verdicts(report) == {"bad": "not shown"}
    printed = graft("convert", tmp_path / "source.onnx", "-o", path, "--dynamic-batch").stdout
    assert "verified" not in printed
    assert "not checked the output 'bad': it is never finite" in printed
    assert not verify(tmp_path / "source.onnx", path, status=1)["agree"]
    assert "Nothing was shown" in graft("verify", path, path, status=1).stdout


def test_each_output_has_a_verdict_of_its_own(tmp_path):
    text = f"""g (float[1,64] x) => (float[1,64] bad, float[1,64] good, int64[2,n] none,
        bool[1,64] flat, float[1,64] wrong) {{
        {NEVER_FINITE} good = Tanh(a) flat = Less(b, k) none = NonZero(flat) wrong = BODY(a) }}"""
    first, second = pair(tmp_path, text, "Sin", "Cos", w=W, k=np.float32(-1))
    hidden = dict.fromkeys(["bad", "none", "flat"], "not shown") | {"good": "agrees"}
    assert verdicts(verify(first, second, status=1)) == hidden | {"wrong": "differs"}
    assert verdicts(verify(first, first)) == hidden | {"wrong": "agrees"}
    printed = graft("convert", first, "-o", tmp_path / "out.onnx", "--opset", 18).stdout
    assert "verified" not in printed
    assert "in part" in printed


def test_what_a_constant_choice_reads_is_compared(tmp_path):
    text = """g (float[1,64] x) => (int64[1,1] y) {
        a = MatMul(x, w) b = Tanh(a) c = BODY(b, b) d = Add(c, lead) y = ArgMax<axis=1>(d) }"""
    lead = np.float32([9] + [0] * 63)
    files = pair(tmp_path, text, "Add", "Mul", w=W, lead=lead)
    assert "'d'" in verify(*files, status=1)["difference"]


KINDS = {
    "strings": ("string[1,64] y", "a = BODY(x) y = Cast<to=8>(a)"),
    "bfloat16": ("bfloat16[1,64] y", "a = BODY(x) y = Cast<to=16>(a)"),
    "float8": ("float8e4m3fn[1,64] y", "a = BODY(x) y = Cast<to=17>(a)"),
    "float64": ("double[1,64] y", "a = BODY(x) y = Cast<to=11>(a)"),
    "a sequence": ("seq(float[1,64]) y", "a = BODY(x) y = SequenceConstruct(x, a)"),
    "an optional": ("optional(float[1,64]) y", "a = BODY(x) y = Optional(a)"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_outputs_of_every_kind_are_compared(tmp_path, kind):
    text = "g (float[1,64] x) => ({}) {{ {} }}".format(*KINDS[kind])
    first, second = pair(tmp_path, text, "Identity", "Relu", opset=19)
    assert verdicts(verify(first, first)) == {"y": "agrees"}
    assert verdicts(verify(first, second, status=1)) == {"y": "differs"}


def test_a_random_output_shows_nothing_and_fails_nothing(tmp_path):
    text = """g (float[1,64] x) => (float[1,64] y, float[1,64] z) {
        r = RandomNormalLike(x) y = Add(x, r) z = Neg(x) }"""
    assert verdicts(convert(parse(text), tmp_path, "--dynamic-batch")[1]) == {
        "y": "not shown",
        "z": "agrees",
    }


# After two layers that lose digits. Each has a step of about a ten-thousandth of its range.
STEPS = {
    "Cast": ("int32", "b = Mul(a, k) y = Cast<to=6>(b)"),
    "Round": ("float", "b = Mul(a, k) y = Round(b)"),
    "Greater": ("bool", "b = Mul(a, k) c = Sin(b) y = Greater(c, half)"),
    "Gather": ("float", "b = Mul(a, k) c = Cast<to=7>(b) y = Gather(table, c)"),
}


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("step", STEPS)
def test_a_lower_precision_does_not_change_integers_in_silence(tmp_path, rng, step, precision):
    kind, body = STEPS[step]
    text = f"""g (float[1,64] x) => ({kind}[1,64] y) {{
        h = MatMul(x, w) t = Tanh(h) a = MatMul(t, w) {body} }}"""
    table = rng.random(120_001, "float32")
    model = parse(text, w=W, k=np.float32(5000), half=np.float32(0.5), table=table)
    feeds = [{"x": rng.random((1, 64), "float32")} for _ in range(3)]
    if precision == "fp16":
        message = refusal(model, tmp_path, "--fp16", status=1)
        assert ("'y' is off" if step == "Greater" else "% of the elements of 'y' differ") in message
        return
    options = "--precision", "bf16", *sample_files(tmp_path, feeds)
    file, report = compile_model(model, tmp_path, "cpu", *options)
    assert report["bf16"]["layers"] == 0
    actual, expected = engine_session(file, bf16="force")(feeds[0]), session(model)(feeds[0]["x"])
    assert np.mean(actual[0] != expected[0]) < 0.05


def test_only_the_layers_before_integers_keep_float32(tmp_path, rng):
    text = """g (float[1,64] x) => (int32[1,64] y, float[1,64] z) {
        a = MatMul(x, w) b = Mul(a, k) y = Cast<to=6>(b) z = MatMul(x, v) }"""
    model = parse(text, w=W, v=W.T.copy(), k=np.float32(5000))
    path, report = convert(model, tmp_path, "--fp16")
    assert report["fp16"]["nodes"] == 1
    x = rng.random((1, 64), "float32")
    np.testing.assert_array_equal(session(path)(x)[0], session(model)(x)[0])


def test_a_few_flipped_pixels_of_a_class_map_are_allowed_and_said(tmp_path, rng):
    text = """g (float[1,3,96,96] x) => (int64[1,1,96,96] y) {
        a = Conv<pads=[1,1,1,1]>(x, w) y = ArgMax<axis=1>(a) }"""
    w = rng.normal(0, 1, (4, 3, 3, 3)).astype("float32")
    _, report = convert(parse(text, w=w - w.mean((1, 2, 3), keepdims=True)), tmp_path, "--fp16")
    (output,) = report["verification"]["outputs"]
    assert (report["fp16"]["nodes"], output["verdict"]) == (1, "agrees")
    assert "near-ties change 0." in output["note"]


def test_a_near_tie_does_not_excuse_a_fault_in_the_choice(tmp_path):
    text = """g (float[1,64] x) => (float[1,8] y) {
        a = MatMul(x, w) v, i = TopK<largest=BODY>(a, k) y = GatherElements<axis=1>(x, i) }"""
    files = pair(tmp_path, text, "1", "0", w=W, k=np.int64([8]))
    for options in [], ["--tolerance", 0.02]:
        assert "TopK" in verify(*files, *options, status=1)["node"]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("more", [[], ["--dynamic-batch"]], ids=str)
def test_what_convert_accepts_verify_accepts(tmp_path, seed, more):
    """Queries are picked by score, as in DETR, and the tolerance is near the error."""
    rng = np.random.default_rng(seed)
    text = """g (float[1,200,64] x) => (float[1,40,64] y) {
        a = MatMul(x, w) b = Tanh(a) s = ReduceMax<axes=[2], keepdims=0>(a) v, i = TopK(s, k)
        u = Unsqueeze(i, two) e = Expand(u, size) q = GatherElements<axis=1>(b, e)
        c = MatMul(q, w) d = Tanh(c) y = MatMul(d, w) }"""
    w = rng.normal(0, 0.3, (64, 64)).astype("float32")
    model = parse(text, w=w, k=np.int64([40]), two=np.int64([2]), size=np.int64([1, 40, 64]))
    feeds = [{"x": rng.standard_normal((1, 200, 64), "float32")} for _ in range(1 + seed % 4)]
    options = *sample_files(tmp_path, feeds), "--tolerance", 0.003
    path, report = convert(model, tmp_path, "--fp16", *more, *options)
    assert report["fp16"]["nodes"] > 0
    assert verdicts(verify(tmp_path / "source.onnx", path, *options)) == verdicts(report)


def test_every_sample_counts_for_the_precision(tmp_path, rng):
    """Only the last of 70 has the offset that the second layer cancels."""
    text = (
        "g (float[1,64] x) => (float[1,64] y, float[1,64] z) { y = MatMul(x, w) z = MatMul(x, v) }"
    )
    x = rng.random((70, 64), "float32")
    x[-1] += 500
    np.save(tmp_path / "x.npy", x)
    model = parse(text, w=np.abs(W) / 16, v=W - W.mean(0))
    report = convert(model, tmp_path, "--fp16", "--sample", tmp_path / "x.npy")[1]
    assert [x["nodes"] for x in report["fp16"]["kept"]] == [["the MatMul that gives 'z'"]]


def test_pictures_are_samples_only_with_a_known_pre_processing(tmp_path, rng):
    text = "g (float[1,3,16,16] x) => (float[1,32,16,16] y) { a = Conv(x, w) y = Relu(a) }"
    model = parse(text, w=rng.random((32, 3, 1, 1), "float32"))
    Image.fromarray(rng.integers(0, 255, (20, 20, 3), "uint8")).save(tmp_path / "a.png")
    photos = "--sample", tmp_path / "a.png"
    assert "--preprocess NAME" in refusal(model, tmp_path, "--fp16", *photos)
    command = "compile", tmp_path / "source.onnx", "-o", tmp_path / "o.onnx", *photos
    assert "--preprocess NAME" in graft(*command, "--precision", "bf16", status=2).stderr
    assert "--preprocess NAME" in refusal(model, tmp_path, "--dynamic-batch", *photos)
    path, report = convert(model, tmp_path, "--fp16", "--preprocess", "imagenet", *photos)
    assert report["verification"]["unchecked"] == []
    assert verify(tmp_path / "source.onnx", path, *photos)["agree"]


def test_compile_compares_every_picture(tmp_path):
    cut = tmp_path / "pictures"
    cut.mkdir()
    for picture in sorted((SHAPES / "pictures").iterdir())[:4]:
        (cut / picture.name).write_bytes(picture.read_bytes())
    (cut / "z.jpg").write_bytes(picture.read_bytes()[:900])
    command = "compile", SHAPES / "shapes.onnx", "-o", tmp_path / "o.onnx", "--sample", cut
    assert "z.jpg" in graft(*command, status=2).stderr


def test_the_written_file_is_what_runs(tmp_path):
    """ONNX Runtime cannot load an engine whose output has no declared type."""
    file = compile_model(SHAPES / "shapes.onnx", tmp_path, "cpu", "--disable-op", "Concat")[0]
    model = onnx.load(file)
    model.graph.ClearField("value_info")
    broken = save(model, tmp_path / "broken.onnx")
    with pytest.raises(Exception, match=r"(?i)type"):
        engine_session(broken)
    done = graft("verify", file, broken, "--json", status=2)
    assert "does not load" in json.loads(done.stdout)["error"]


def test_verify_accepts_a_model_that_is_float16_in_a_small_part(tmp_path, rng):
    text = "g (float[1,64] x) => (float[1,512] y) { a = MatMul(x, w) [wide] y = MatMul(a, v) }"
    model = parse(text, w=W, v=rng.standard_normal((64, 512), "float32"))
    file, report = convert(model, tmp_path, "--fp16", "--keep-fp32", "wide")
    assert report["fp16"]["nodes"] == 1
    assert verify(save(model, tmp_path / "original.onnx"), file)["agree"]
