import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import foresee

STEPS = "".join(
    f"@{n}a = Mul(@{n}, k) @{n}b = Max(@{n}a, low) @{n}c = Sub(@{n}b, @{n}) @{n + 1} = Min(@{n}c, k) " for n in range(6)
)
NUMBERS = "k = Constant<value_float = 1.75>() low = Constant<value_float = -0.5>() "
AROUND = f"""{NUMBERS} p0 = Add(x, w) {STEPS.replace("@", "p")} [odd] m = MeanVarianceNormalization<axes = [1]>(p6)
    [rare] d = Det(square) q0 = Add(m, d) {STEPS.replace("@", "q")} y = Identity(q6) [finder] z = NonZero(d)"""


def saved(path, nodes, inputs="float[n, 512] x, float[2, 2] square", outputs="float[] y, int64[] z", seed=0):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g ({inputs}) => ({outputs}) {{{nodes}}}')
    weights = np.random.default_rng(seed).normal(size=512).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    onnx.save(model, path)
    return path


def inputs_of(rows):
    rng = np.random.default_rng(rows)
    return {"x": rng.normal(size=(rows, 512)).astype(np.float32), "square": np.array([[1, 2], [3, 5]], np.float32)}


def assert_right(session, model, inputs):
    expected = onnxruntime.InferenceSession(model).run(None, inputs)
    for ours, theirs in zip(session.run(None, inputs), expected, strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("FORESEE_CACHE", str(tmp_path / "cache"))
    return saved(tmp_path / "model.onnx", AROUND)


def opened(model, **options):
    return foresee.session(model, dims={"n": (200, 900)}, threads=1, force=True, **options)


def test_a_session_shares_a_model_and_is_right_at_every_size(model, capsys):
    session = opened(model)
    assert isinstance(session, onnxruntime.InferenceSession) and "ForeseeExecutionProvider" in session.get_providers()
    left = {node["node"]: node["reason"] for node in session.foresee["left"]}
    assert left["rare"] == left["finder"] == "unsupported operator" and session.foresee["parts"]
    assert "Det, NonZero): unsupported operator" in capsys.readouterr().err
    sizes = [200, 333, 900, 1, 901, 0]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rows: assert_right(session, model, inputs_of(rows)), sizes * 3))


def test_a_session_outlives_its_cache_and_nodes_that_onnx_runtime_expands(model, tmp_path):
    saved(model, AROUND.replace("y = Identity(q6)", "far = Det(square) near = HardSwish(far) y = Add(q6, near)"))
    session = opened(model)
    assert session.foresee["parts"] and "ForeseeExecutionProvider" in session.get_providers()
    shutil.rmtree(tmp_path / "cache")
    assert_right(session, model, inputs_of(3))


def test_the_cache_follows_weights_sizes_and_time_and_mends_itself(model, tmp_path):
    assert [opened(source).foresee["cached"] for source in (model, model, model.read_bytes())] == [False, True, True]
    for pattern in ("plan.json", "part0.weights", "libpart0.*", "part0.onnx", "weights.bin"):
        (file,) = tmp_path.glob(f"cache/*/{pattern}")
        file.write_bytes(file.read_bytes()[:-9])
        session = opened(model)
        assert not session.foresee["cached"], pattern
        assert_right(session, model, inputs_of(1000))
    assert not opened(model, time=2).foresee["cached"] and opened(model).foresee["cached"]
    assert not foresee.session(model, dims={"n": 400}, threads=1, force=True).foresee["cached"]
    retrained = opened(saved(model, AROUND, seed=1))
    assert not retrained.foresee["cached"]
    assert_right(retrained, model, inputs_of(300))


def test_large_weights_that_changed_in_place_are_noticed(model, tmp_path):
    loaded = onnx.load(saved(model, "y = MatMul(x, w)", "float[n, 512] x", "float[] y"))
    matrix = np.random.default_rng(0).normal(size=(512, 600)).astype(np.float32)
    loaded.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(matrix, "w"))
    onnx.save(loaded, model)
    opened(model)
    (file,) = tmp_path.glob("cache/*/weights.bin")
    status, content = file.stat(), file.read_bytes()
    for written, is_cached in [(content, True), (content[::-1], False)]:
        file.write_bytes(written)
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert opened(model).foresee["cached"] == is_cached


def test_narrow_types_cross_a_part_s_border(model):
    nodes = f"{NUMBERS} f = Cast<to = 1>(x) p0 = Add(f, w) {STEPS.replace('@', 'p')} y = Cast<to = 6>(p6)"
    session = opened(saved(model, nodes, "int8[n, 512] x", "int32[] y"))
    assert not session.foresee["left"]
    assert_right(session, model, {"x": np.random.default_rng(0).integers(-5, 5, (300, 512), np.int8)})


def test_what_does_not_pay_or_has_no_size_is_left_with_the_reason(model):
    # Handing over to another pool is reckoned at more than this whole model takes.
    saved(model, "y = Add(x, w)", "float[1, 512] x", "float[] y")
    for is_cached in (False, True):
        session = foresee.session(model)
        assert session.get_providers() == ["CPUExecutionProvider"] and session.foresee["cached"] == is_cached
        assert "does not pay" in session.foresee["left"][0]["reason"]
    session = foresee.session(saved(model, "y = Relu(x)", "float[2, length] x", "float[] y"))
    assert "length" in session.foresee["left"][0]["reason"]


def test_the_length_of_a_sequence_is_guessed_unless_it_is_given(model, capsys):
    saved(
        model,
        f"{NUMBERS} p0 = Add(x, w) {STEPS.replace('@', 'p')} y = Identity(p6)",
        "float[n, length, 512] x",
        "float[] y",
    )
    session = foresee.session(model, force=True)
    assert session.foresee["guessed"] == {"length": [1, 512]} and not session.foresee["left"]
    assert "guessed length=1..512" in capsys.readouterr().err
    for shape in [(1, 1, 512), (1, 77, 512), (1, 600, 512), (3, 5, 512)]:
        assert_right(session, model, {"x": np.random.default_rng(0).normal(size=shape).astype(np.float32)})
    assert foresee.session(model, dims={"length": 9}, force=True).foresee["guessed"] == {}


def test_an_image_gets_one_size_if_its_model_takes_no_range(model):
    nodes = "sizes = Constant<value_ints = [1, 3, 37, 37]>() small = Resize(x, , , sizes) y = Tanh(small)"
    session = foresee.session(saved(model, nodes, "float[1, 3, high, wide] x", "float[] y"), force=True)
    assert session.foresee["guessed"] == {"high": [224, 224], "wide": [224, 224]} and session.foresee["parts"]
    assert_right(session, model, {"x": np.random.default_rng(0).normal(size=(1, 3, 224, 224)).astype(np.float32)})


def test_each_branch_of_an_if_is_taken_with_the_weights_around_it(model):
    def branch(name, operator):
        steps = STEPS.replace("@", name)
        return f"{name} () => (float[n, 512] {name}6) {{ {name}0 = {operator}(x, w) {steps} }}"

    nodes = f"{NUMBERS} y = If<then_branch = {branch('p', 'Add')}, else_branch = {branch('q', 'Mul')}>(choice)"
    saved(model, nodes, "float[n, 512] x, bool choice", "float[] y")
    for is_cached in (False, True):
        session = opened(model)
        assert {part["branch"] for part in session.foresee["parts"]} == {"/p", "/q"}
        assert session.foresee["cached"] == is_cached
        assert [node["operator"] for node in session.foresee["left"]] == ["If"]
        for choice, rows in [(True, 300), (False, 300), (True, 5), (False, 1000)]:
            assert_right(session, model, {"x": inputs_of(rows)["x"], "choice": np.array(choice)})


def test_without_a_compiler_it_warns_and_caches_nothing(model, monkeypatch):
    with monkeypatch.context() as patched, pytest.warns(UserWarning, match="C compiler"):
        patched.setenv("CC", "absent-compiler")
        assert_right(opened(model), model, inputs_of(200))
    assert opened(model).foresee["parts"]


def test_a_session_that_races_is_right_whoever_wins(model):
    session = foresee.session(model, dims={"n": (200, 900)})
    assert all(part["ratio"] <= 0.95 for part in session.foresee["parts"]) and not session.foresee["failure"]
    assert not any("could not be timed" in node["reason"] for node in session.foresee["left"])
    assert_right(session, model, inputs_of(300))


def test_bad_options_are_named(model):
    for options, words in [({"threads": 0}, "threads"), ({"dims": {"n": (9, 2)}}, "least"), ({"time": -1}, "time")]:
        with pytest.raises(foresee.Error, match=words):
            foresee.session(model, **options)
    with pytest.warns(UserWarning, match="no dimension .typo"):
        foresee.session(model, dims={"typo": 3})


def test_a_c_program_loads_the_same_provider(model, tmp_path):
    headers = os.environ.get("ONNXRUNTIME_INCLUDE") or pytest.skip("ONNXRUNTIME_INCLUDE names no folder of headers")
    source = Path(__file__).parents[2] / "onnxruntime/example.c"
    (runtime,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(runtime)
    subprocess.run(
        ["cc", f"-I{headers}", source, runtime, f"-Wl,-rpath,{tmp_path}", "-o", tmp_path / "main"], check=True
    )
    nodes = f"{NUMBERS} p0 = Add(x, w) {STEPS.replace('@', 'p')} y = Identity(p6)"
    saved(model, nodes, "float[600, 512] x", "float[] y")
    path = f"{foresee._command.program().parent}:{os.environ['PATH']}"
    command = [tmp_path / "main", foresee.provider_path(), model, "force", "1"]
    printed = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True, check=True)
    expected = onnxruntime.InferenceSession(model).run(None, {"x": np.zeros((600, 512), np.float32)})[0]
    assert float(printed.stdout) == pytest.approx(expected.flat[0], abs=1e-4)
    assert list(tmp_path.glob("cache/*/libpart0.*"))
