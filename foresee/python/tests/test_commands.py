import tracemalloc

import numpy as np
import onnx
import pytest
from conftest import WEIGHTS

import foresee

pytestmark = pytest.mark.filterwarnings("ignore:the bundle was trained for another machine")
DIMS = {"batch": (1, 9)}


def test_a_description_builds_a_library_that_takes_retrained_weights(network, tmp_path):
    assert foresee.doctor(save=tmp_path / "here.json")["machine"]["probes"]
    assert len(foresee.described_machines()) >= 4
    lines = []
    with foresee.progress(lines.append):
        report = foresee.build_for(network, tmp_path / "out", tmp_path / "here.json", dims=DIMS)
    assert report["machines"][0]["checked"] == "natively" and lines[0].startswith("building for")

    retrained = onnx.load(network)
    retrained.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(-WEIGHTS, "w"))
    onnx.save(retrained, tmp_path / "new.onnx")
    foresee.repack(tmp_path / "out", tmp_path / "new.onnx", tmp_path / "new.weights", dims=DIMS)
    x = np.random.default_rng(0).normal(size=(5, 48)).astype(np.float32)
    for weights, sign in [(None, 1), (tmp_path / "new.weights", -1), ((tmp_path / "new.weights").read_bytes(), -1)]:
        y, _ = foresee.TunedNetwork(tmp_path / "out", weights=weights).run(x)
        np.testing.assert_allclose(y, np.maximum(sign * x @ WEIGHTS, 0), atol=1e-4)


def test_any_command_gives_its_json_or_raises_its_error(dataset):
    assert foresee.command("dataset", "info", dataset.path)["records"] == len(dataset)
    with pytest.raises(foresee.Error, match="^absent: "):
        foresee.command("bench", "absent")
    with pytest.raises(foresee.Error, match="unrecognized subcommand"):
        foresee.command("nothing")


def test_records_are_merged_repeated_and_retimed(dataset, tmp_path):
    path = tmp_path / "merged"
    assert [foresee.merge(dataset, path)["added"] for _ in range(2)] == [len(dataset), 0]
    merged = foresee.Dataset(path)
    measured = foresee.repeat(merged, fastest=1, sample=0)["measured"]
    assert measured > 0 and len(foresee.Dataset(path)) == len(dataset) + measured
    with pytest.raises(foresee.Error, match="no records from another machine"):
        foresee.retime(merged, per_task=1)
    with pytest.raises(foresee.Error, match="absent"):
        foresee.import_tenset(tmp_path / "absent", tmp_path / "imported", untimed=True, threads=2)
    given = foresee.contribute(tmp_path / "given", time=1, panel=1, tasks=1, threads=1)
    assert given["records"] == len(foresee.Dataset(tmp_path / "given"))


def test_tuning_tells_its_progress_and_running_copies_no_input(network, tmp_path):
    lines = []
    with foresee.progress(lines.append):
        foresee.tune(network, tmp_path, trials=4, dims={"batch": 4000})
    assert any(line.startswith("4 trials") for line in lines) and lines[-1].startswith("building")
    tuned = foresee.TunedNetwork(tmp_path)
    x = np.ones((4000, 48), np.float32)
    tracemalloc.start()
    y, _ = tuned.run(x)
    assert tracemalloc.get_traced_memory()[1] < x.nbytes / 10 and not y.flags.owndata
    tracemalloc.stop()
    np.testing.assert_array_equal(tuned.run(np.asfortranarray(x))[0], y)
