"""Transformers, recurrent networks and indices in the CPU engine."""

import io

import numpy as np
import onnx
import pytest
import torch
from onnxruntime.transformers import optimizer
from torch import nn
from torch.nn import functional

from helpers import cross
from helpers.cases import attention
from helpers.cpu_cases import case
from helpers.engines import (
    ENGINE,
    assert_within_range,
    compile_model,
    compiled,
    engine_session,
    sample_files,
    steps_of,
)
from helpers.models import parse
from helpers.native_host import cross_host
from helpers.product import save
from helpers.random_graphs import Generator


class Encoder(nn.Module):
    """With a padding mask, and positions that follow from the shape."""

    def __init__(self):
        super().__init__()
        self.words, self.norm = nn.Embedding(100, 48), nn.LayerNorm(48)
        self.qkv, self.out = nn.Linear(48, 144), nn.Linear(48, 48)
        self.mlp = nn.Sequential(nn.LayerNorm(48), nn.Linear(48, 96), nn.GELU(), nn.Linear(96, 48))

    def forward(self, ids):
        batch, tokens = ids.shape
        x = self.words(ids) + torch.sin(torch.arange(tokens)[:, None] * torch.linspace(0, 1, 48))
        q, k, v = self.qkv(self.norm(x)).view(batch, tokens, 3, 4, 12).permute(2, 0, 3, 1, 4)
        mask = (ids > 0)[:, None, None].expand(batch, 1, tokens, tokens)
        y = functional.scaled_dot_product_attention(q, k, v, mask)
        x = x + self.out(y.transpose(1, 2).reshape(batch, tokens, 48))
        return x + self.mlp(x)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(100, 20)
        self.lstm = nn.LSTM(20, 17, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(34, 9, batch_first=True)

    def forward(self, ids):
        return self.gru(self.lstm(self.words(ids))[0])[0].log_softmax(-1)


def exported(kind, opset=17):
    torch.manual_seed(0)
    module, buffer = kind().eval(), io.BytesIO()
    names = {"input_names": ["ids"], "dynamic_axes": {"ids": {0: "batch", 1: "tokens"}}}
    example = (torch.ones(1, 40, dtype=torch.int64),)
    torch.onnx.export(module, example, buffer, opset_version=opset, dynamo=False, **names)
    return module, onnx.load_from_string(buffer.getvalue())


def texts(rng, batch, tokens):
    ids = rng.integers(1, 100, (batch, tokens))
    ids[0, tokens // 2 + 1 :] = 0
    return {"ids": ids}


@pytest.mark.parametrize(("kind", "opset"), [(Encoder, 14), (Encoder, 17), (Tagger, 17)])
def test_is_one_engine_for_any_number_of_tokens(tmp_path, rng, kind, opset):
    module, model = exported(kind, opset)
    file, report = compile_model(model, tmp_path, "cpu")
    assert (len(report["engines"]), report["fallbacks"]) == (1, [])
    assert report["verification"]["done"]
    runs = [engine_session(file, threads=n) for n in (1, 2)]
    for sizes in (1, 1), (3, 7), (2, 300), (14, 40):
        feeds = texts(rng, *sizes)
        expected = module(torch.from_numpy(feeds["ids"])).detach().numpy()
        assert_within_range(runs[0](feeds), [expected], 1e-5)
        np.testing.assert_equal(runs[0](feeds), runs[1](feeds))


@pytest.mark.parametrize("opset", [14, 17])
def test_an_encoder_layer_takes_seven_steps(tmp_path, rng, opset):
    """Before opset 17, a layer normalisation is nine nodes."""
    file = compile_model(exported(Encoder, opset)[1], tmp_path, "cpu", "--no-verify")[0]
    steps = steps_of(file, texts(rng, 2, 50), tmp_path)
    layer = [x for x in steps[steps.index("layer norm") :] if "any type" not in x]
    fused = "MatMul + element-wise + softmax + MatMul"
    assert layer == ["layer norm", "GEMM", fused, "GEMM", "layer norm", "GEMM", "GEMM"]


def test_a_model_that_onnxruntime_has_fused_is_one_engine(tmp_path, rng):
    module, model = exported(Encoder, 14)
    fused = optimizer.optimize_model(str(save(model, tmp_path / "plain.onnx")), opt_level=0).model
    assert "com.microsoft" in {x.domain for x in fused.graph.node}
    feeds = texts(rng, 2, 50)
    file, report = compile_model(fused, tmp_path, "cpu", *sample_files(tmp_path, [feeds]))
    assert (len(report["engines"]), report["fallbacks"]) == (1, [])
    expected = module(torch.from_numpy(feeds["ids"])).detach().numpy()
    assert_within_range(engine_session(file)(feeds), [expected], 1e-5)


def test_in_bfloat16_attention_and_its_neighbours_round_only_their_inputs(host, tmp_path, rng):
    """Layers hand bfloat16 on, so the 3x3 convolution needs no step to round its input."""
    shapes = {"a": (32, 32), "b": (32, 64), "c": (64, 32), "d": (32, 32, 1, 3)}
    weights = {k: np.float32(rng.normal(0, 0.2, x)) for k, x in shapes.items()}
    model = parse(
        """g (float[2,40,32] x) => (float[2,32,1,38] y) {
        n = LayerNormalization(x, ones) q = MatMul(n, a) k = Transpose<perm=[0,2,1]>(n)
        s = MatMul(q, k) p = Softmax(s) o = MatMul(p, n) h = MatMul(o, b) r = Tanh(h)
        m = MatMul(r, c) t = Transpose<perm=[0,2,1]>(m) u = Unsqueeze(t, two) y = Conv(u, d) }""",
        ones=np.ones(32, "float32"),
        two=np.int64([2]),
        **weights,
    )
    feeds = {"x": rng.standard_normal((2, 40, 32), "float32")}
    options = "--precision", "bf16", "--tolerance", 1, *sample_files(tmp_path, [feeds])
    file, report = compile_model(model, tmp_path, "cpu", *options)
    assert report["bf16"]["layers"] == 6
    assert "to bfloat16" not in steps_of(file, feeds, tmp_path, bf16="force", convolution="direct")

    def low(x):
        return torch.as_tensor(x).bfloat16().float()

    n = low(functional.layer_norm(torch.from_numpy(feeds["x"]), [32]))
    scores = low(n @ low(weights["a"])) @ n.mT
    powers = (scores - scores.amax(-1, keepdim=True)).exp()
    o = low(powers) @ n / powers.sum(-1, keepdim=True)
    m = low((low(o) @ low(weights["b"])).tanh()) @ low(weights["c"])
    expected = functional.conv2d(low(m).mT[:, :, None], low(weights["d"])).numpy()
    plain = engine_session(model)(feeds)[0]
    for way in "auto", "tiles":
        (y,) = host.run(file, feeds, [ENGINE], bf16="force", convolution=way)
        # A number at a tie may round either way, so the typical error is what tells.
        assert np.median(np.abs(y - expected)) < np.median(np.abs(y - plain)) / 2


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("make", [attention.deformable, attention.fused])
def test_the_custom_ops_for_deformable_attention(tmp_path, make, seed):
    example = make(np.random.default_rng(seed), np.float32)
    example.constant = {"shapes", "starts"} & set(example.inputs)
    options = "--min-subgraph-size", 1
    file, report = compile_model(example.model(shapes=True), tmp_path, "cpu", *options)
    assert (len(report["engines"]), report["fallbacks"]) == (1, [])
    example.check(engine_session(file)(example.feeds))


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("hidden", [None, -np.inf, np.finfo("float32").min])
def test_a_query_that_sees_no_key_gets_what_the_host_would_give(tmp_path, hidden, causal):
    """Graft verifies in ORT 1.24, which differs in this from the one that runs the tests."""
    visible = np.ones((5, 7), bool)
    visible[0], visible[:, :2] = False, False
    mask = visible if hidden is None else np.float32(np.where(visible, 0, hidden))
    body = f"y = Attention<is_causal={causal}>(q, k, k, m)"
    model, feeds = case({"q": (1, 2, 5, 4), "k": (1, 2, 7, 4)}, body, 23, m=mask).build()
    file, report = compile_model(model, tmp_path, "cpu", "--min-subgraph-size", 1)
    assert (len(report["engines"]), report["verification"]["done"]) == (1, True)
    feeds["q"][0, 1, 4] = np.nan
    stock = cross_host().session(model, []) if cross.PLATFORM else engine_session(model)
    assert_within_range(engine_session(file)(feeds), stock(feeds), 1e-5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("p = Gather(w, x) y = Neg(p)", "the index 7 is outside an axis of the size 3"),
        ("p = Sub(x, seven) y = Div(x, p)", "divides an integer by 0"),
        ("n = Cast<to=6>(x) y = GRU<hidden_size=1>(w, r, r, b, n)", "has the length 7"),
    ],
)
def test_a_bad_integer_is_an_error_and_the_session_goes_on(tmp_path, body, message):
    example = case({"x": np.int64([1, 2])}, body, w=(3, 2, 1), r=(1, 3, 1), b=(1, 6), seven=7)
    file, _, feeds, expected = compiled(example, tmp_path)
    run = engine_session(file)
    with pytest.raises(Exception, match=message):
        run({"x": np.int64([1, 7])})
    assert_within_range(run(feeds), expected)


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_of_views_and_gathers(tmp_path, seed):
    generator = Generator(seed)
    model = generator.model(14)
    file = compile_model(model, tmp_path, "cpu", "--min-subgraph-size", 1, "--no-verify")[0]
    feeds = {"x": generator.rng.standard_normal(generator.shape, "float32")}
    np.testing.assert_equal(
        engine_session(file)(feeds), engine_session(model, optimise=False)(feeds)
    )
