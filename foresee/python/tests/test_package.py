import json
import math
import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from conftest import WEIGHTS

import foresee

pytestmark = pytest.mark.filterwarnings("ignore:the bundle was trained for another machine")
DIMS = {"batch": 64}


class Estimate(foresee.CostModel):
    def __init__(self):
        self.learnt, self.threads, self.steps = [], set(), 0

    def score(self, task, features, schedules):
        assert len(schedules) == len(features)
        self.threads.add(threading.get_ident())
        self.steps += sum(len(schedule["steps"]) for schedule in schedules)
        return features.efficiency

    def fine_tune(self, family, groups):
        assert all(group.task.family == family and len(group.costs) == len(group.features) for group in groups)
        self.learnt += groups


class Answering(foresee.CostModel):
    def __init__(self, answer):
        self.answer = answer

    def score(self, task, features, schedules):
        return self.answer(len(features))


def iterations(extents, steps):
    """Loops run over whole tiles, and the default tiles depend on the machine's vectors."""
    splits = [step["split"] for step in json.loads(steps) if "split" in step]
    tiles = {split["iter"]: math.prod(split["lengths"]) for split in splits}
    return math.prod(extent + -extent % tiles.get(axis, 1) for axis, extent in enumerate(extents))


def test_a_dataset_is_tables_and_arrays(dataset):
    records, tasks = dataset.table(), dataset.table("tasks", ["key"])
    assert records.num_rows == len(dataset) == dataset.info()["records"] > 24
    assert set(records["task"].to_pylist()) == set(tasks["key"].to_pylist())
    positions, features = dataset.features()
    assert positions.tolist() == list(range(len(dataset))) and len(features) == len(dataset)
    assert features.rows.shape == (features.offsets[-1], len(foresee.COLUMNS))
    products = 2 ** features[0][:, foresee.COLUMNS.index("float_mul")] - 1
    assert products.max() == pytest.approx(iterations((64, 40, 48), records["steps"][0].as_py()), rel=1e-3)
    np.testing.assert_allclose(features.sums()[-1], features[-1].sum(axis=0), rtol=1e-5)


def test_a_bundle_is_trained_saved_and_scored(dataset, tmp_path):
    bundle = foresee.train(dataset, model="gbdt", seed=np.int64(1))
    bundle.save(tmp_path)
    scores = foresee.evaluate(foresee.Bundle.load(tmp_path), dataset.path)
    assert scores == foresee.evaluate(bundle, dataset) and scores["pairwise"] > 0.6
    assert bundle.info()["model"] == "gbdt" and "conv" in foresee.Bundle.pretrained().info()["families"]


def test_several_sizes_are_measured_under_a_given_name(network, tmp_path):
    data = foresee.build_dataset(f"mine={network}", tmp_path, per_task=2, dims={"batch": [8, 64]})
    sizes = [(stored["name"], stored["dims"]) for stored in data.info()["networks"]]
    assert sizes == [("mine", {"batch": 8}), ("mine", {"batch": 64})]
    with pytest.raises(foresee.Error, match="processors are held out"):
        foresee.train(data, hold_out_machine="thread")


def test_a_python_model_is_scored_like_any_other(dataset):
    scores = foresee.evaluate(Estimate(), dataset)
    assert (scores["top1"], scores["pairwise"]) == (scores["roofline"]["top1"], scores["roofline"]["pairwise"])


def test_a_python_model_steers_the_search(network, tmp_path):
    model = Estimate()
    report = foresee.tune(network, tmp_path, trials=30, cost_model=model, dims=DIMS)
    assert report["trials"] == 30 and model.steps > 1000 and model.threads == {threading.get_ident()}
    assert sum({group.task.key: len(group.costs) for group in model.learnt}.values()) == 30


def test_resuming_keeps_the_folders_model_unless_another_is_named(network, tmp_path):
    for cost_model, is_pretrained in [("scratch", False), (None, False), (Estimate(), False), ("pretrained", True)]:
        foresee.tune(network, tmp_path, trials=0, cost_model=cost_model, dims=DIMS)
        assert ("conv" in foresee.Bundle.load(tmp_path / "model").info()["families"]) == is_pretrained


def test_tuning_writes_nothing_among_its_inputs(network, tmp_path):
    out = tmp_path / "out"
    foresee.tune(network, out, trials=0, dims=DIMS)
    for options in [{"cost_model": out / "model"}, {"experience": out}]:
        with pytest.raises(foresee.Error, match="lies among the files of the input"):
            foresee.tune(network, out / "model" / "inner", trials=0, dims=DIMS, **options)
        assert not (out / "model" / "inner").exists()
        assert foresee.tune(network, out, trials=2, dims=DIMS, **options)["trials"] == 2


def test_a_tuned_network_runs_on_arrays_from_any_thread(network, tmp_path):
    foresee.tune(network, tmp_path, trials=8, dims=DIMS)
    tuned, x = foresee.TunedNetwork(tmp_path), np.random.default_rng(1).normal(size=(48, 64)).T
    assert tuned.inputs == [foresee.Port("x", np.dtype("float32"), (64, 48))]
    with ThreadPoolExecutor(3) as pool:
        for y, shares in pool.map(tuned.run, [x, {"x": x}, x.astype(">f4"), x.tolist()]):
            np.testing.assert_allclose(y, np.maximum(x @ WEIGHTS, 0), atol=1e-4)
            np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-4)
    assert tuned.bench(3).shape == (3,)
    for inputs, cause in [
        ((x[:3],), "shape"),
        ((x * 1j,), "complex"),
        (({"z": x},), "'z'"),
        ((x, x), "an array for each"),
    ]:
        with pytest.raises(foresee.Error, match=cause):
            tuned.run(*inputs)


def test_a_forked_child_runs_its_parents_network_even_if_another_thread_was_running_it(network, tmp_path):
    foresee.tune(network, tmp_path, trials=0, threads=2, dims=DIMS)
    tuned = foresee.TunedNetwork(tmp_path, threads=2)
    x = np.random.default_rng(1).normal(size=(64, 48))
    expected = np.maximum(x @ WEIGHTS, 0)
    done = threading.Event()

    def check():
        np.testing.assert_allclose(tuned.run(x)[0], expected, atol=1e-4)

    def keep_running():
        while not done.is_set():
            tuned.bench(20)
            check()

    children = [multiprocessing.get_context("fork").Process(target=check, daemon=True) for _ in range(4)]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(keep_running)
        for child in children:
            child.start()
            child.join(60)
        done.set()
        running.result()
    assert [child.exitcode for child in children] == [0] * 4


def test_a_login_is_not_quoted(network, tmp_path):
    login = "nats://me:hush@127.0.0.1:1"
    for options in [{"queue": login.encode()}, {"families": login}, {"target": login}]:
        with pytest.raises((foresee.Error, TypeError)) as raised:
            foresee.tune(network, tmp_path, **options)
        assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    ("answer", "error", "cause"),
    [
        (lambda count: 1 / 0, ZeroDivisionError, "division"),
        (lambda count: np.zeros(count + 1), foresee.Error, "shape"),
        (lambda count: np.full(count, np.nan), foresee.Error, "not finite"),
    ],
)
def test_a_failing_model_ends_the_call_with_its_own_error(network, dataset, tmp_path, answer, error, cause):
    with pytest.raises(error, match=cause):
        foresee.evaluate(Answering(answer), dataset)
    with pytest.raises(error, match=cause):
        foresee.tune(network, tmp_path, trials=10_000, cost_model=Answering(answer), dims=DIMS)


def test_ctrl_c_keeps_what_was_measured(network, tmp_path):
    class Interrupting(Estimate):
        def fine_tune(self, family, groups):
            signal.raise_signal(signal.SIGINT)

    # A job that a shell starts in the background inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        foresee.tune(network, tmp_path, trials=10_000, cost_model=Interrupting(), dims=DIMS)
    assert foresee.tune(network, tmp_path, trials=0, cost_model="scratch", dims=DIMS)["trials"] > 0


def test_bad_arguments_name_their_cause(network, dataset, tmp_path):
    calls = {
        "absent": lambda: foresee.Dataset(tmp_path / "absent"),
        "unknown table": lambda: dataset.table("rows"),
        "forest": lambda: foresee.train(dataset, model="forest"),
        "family rule": lambda: foresee.train(dataset, families="kin"),
        "bad time": lambda: foresee.tune(network, tmp_path, time=-1),
        "nowhere": lambda: foresee.tune("nowhere", tmp_path),
    }
    for cause, call in calls.items():
        with pytest.raises(foresee.Error, match=cause):
            call()


def test_an_input_may_be_made_a_constant(network, tmp_path):
    x = np.random.default_rng(1).normal(size=(3, 48))
    foresee.tune(network, tmp_path / "out", trials=0, constants={"x": x})
    tuned = foresee.TunedNetwork(tmp_path / "out")
    assert tuned.inputs == []
    np.testing.assert_allclose(tuned.run()[0], np.maximum(x @ WEIGHTS, 0), atol=1e-4)
    with pytest.raises(foresee.Error, match="no input"):
        foresee.tasks(network, constants={"absent": True})
    with pytest.raises(foresee.Error, match="need a network"):
        foresee.adapt(tmp_path / "bundle", dims={"batch": 2})


def test_a_pair_of_sizes_gives_one_library_for_all_between(network, tmp_path):
    foresee.tune(network, tmp_path, trials=0, dims={"batch": (1, 50)})
    tuned = foresee.TunedNetwork(tmp_path)
    assert tuned.dims == {"batch": (1, 50)}
    for rows in (1, 17, 50):
        x = np.random.default_rng(rows).normal(size=(rows, 48)).astype(np.float32)
        np.testing.assert_allclose(tuned.run(x)[0], np.maximum(x @ WEIGHTS, 0), atol=1e-4)
    assert len(tuned.bench(3, dims={"batch": 2})) == 3
    with pytest.raises(foresee.Error, match="batch is 51"):
        tuned.run(np.zeros((51, 48)))
    with pytest.raises(foresee.Error, match="no caches"):
        foresee.Decoder(tuned)


def test_decoders_that_share_a_network_keep_their_own_caches(tmp_path):
    graph = """<ir_version: 8, opset_import: ["": 17]>
    graph (float[1, new, 8] x, float[1, old, 8] past) => (float[] total, float[] present) {
        present = Concat<axis = 1>(past, x)
        total = ReduceMean<axes = [1]>(present)
    }"""
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "model.onnx")
    foresee.tune(tmp_path / "model.onnx", tmp_path / "out", trials=0, dims={"new": (1, 5), "old": (0, 20)})
    tuned = foresee.TunedNetwork(tmp_path / "out")
    decoders = [foresee.Decoder(tuned), foresee.Decoder(tuned)]
    texts = np.random.default_rng(0).normal(size=(2, 1, 9, 8)).astype(np.float32)
    for end in (4, 5, 9):
        for decoder, text in zip(decoders, texts, strict=True):
            (mean,) = decoder.step({"x": text[:, len(decoder) : end]})
            np.testing.assert_allclose(mean, text[:, :end].mean(axis=1, keepdims=True), atol=1e-5)
