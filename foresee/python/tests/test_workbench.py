import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import xgboost

import foresee

ROOT = Path(__file__).resolve().parents[3]
METRICS = ("top1", "top5", "pairwise")
pytestmark = pytest.mark.filterwarnings("ignore:the bundle was trained for another machine")


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """A few thousand real records of two networks."""
    path = tmp_path_factory.mktemp("shipped")
    return foresee.select(ROOT / "pretrained/data", path, networks=["dcgan", "squeezenet"], machines="e892b4")


@pytest.fixture(scope="module")
def rows(shipped, tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "features.parquet"
    assert foresee.featurize(shipped, path)["programs"] == len(shipped)
    return path


def scores_of(dataset, score):
    return pa.table({"record": np.arange(len(dataset)), "score": score})


def test_exported_labels_are_a_perfect_model(shipped, rows):
    table = pq.read_table(rows)
    assert table.column_names == ["record", *foresee.COLUMNS, "task", "family", "label"]
    result = foresee.evaluate(table.rename_columns({"label": "score"}), shipped)
    assert [result[name] for name in METRICS] == [1, 1, 1]
    labels = shipped.labels().take(table["record"])
    assert labels["label"].equals(table["label"]) and labels["task"].equals(table["task"])
    assert set(table["family"].to_pylist()) == set(result["by_family"])


def test_a_difference_is_told_from_noise(shipped):
    label = shipped.labels()["label"].to_numpy()
    rng = np.random.default_rng(0)
    good, twin, bad = (scores_of(shipped, label + rng.normal(0, noise, len(label))) for noise in (0.1, 0.1, 0.4))
    result = foresee.evaluate(good, shipped, against=bad)
    assert result["against"]["pairwise"] == foresee.evaluate(bad, shipped)["pairwise"]
    assert result["difference"]["pairwise"] == pytest.approx(result["pairwise"] - result["against"]["pairwise"])
    assert result["difference"]["pairwise_interval"][0] > 0.05
    low, high = foresee.evaluate(good, shipped, against=twin)["difference"]["pairwise_interval"]
    assert -0.02 < low < 0 < high < 0.02


def test_scores_may_have_any_type_and_order_and_a_bad_one_is_named(shipped, tmp_path):
    ranks = np.argsort(np.argsort(shipped.labels()["label"].to_numpy())) + 10**12
    frame = scores_of(shipped, ranks).to_pandas().astype({"record": "uint16"}).sample(frac=1, random_state=0)
    frame.to_parquet(tmp_path / "scores.parquet")
    assert foresee.evaluate(tmp_path / "scores.parquet", shipped)["top1"] == 1
    with pytest.warns(UserWarning, match="have no score"):
        half = foresee.evaluate("pretrained", shipped, against=frame[frame["record"] % 2 == 0])
    assert half["records"] == half["against"]["records"] < 0.6 * len(shipped)
    for cause, columns in {
        "no `score`": {"record": [0], "prediction": [1.0]},
        "record 1 is null or not finite": {"record": [0, 1], "score": [1, np.nan]},
        "record 0 has different scores": {"record": [0, 0], "score": [1, 2]},
        "-1 is not the position": {"record": [-1], "score": [1]},
        "another dataset": {"record": [len(shipped)], "score": [1]},
        "no two programs": {"record": [0], "score": [1]},
    }.items():
        with pytest.raises(foresee.Error, match=cause):
            foresee.evaluate(pa.table(columns), shipped)


def test_filtered_and_changed_records_are_written(dataset, tmp_path):
    records = dataset.table()
    random = records.filter(pc.equal(records["origin"], "random"))
    for name, given in {"arrow": random, "pandas": random.to_pandas()}.items():
        assert dataset.write(given, tmp_path / name).table().equals(random)
    own = records.select(["task", "machine", "compiler", "codegen", "origin", "variant", "steps"])
    seconds = np.linspace(1e-3, 2e-3, len(dataset))
    written = dataset.write(own.append_column("seconds", [seconds]), tmp_path / "own")
    np.testing.assert_allclose(written.labels()["seconds"], seconds, rtol=1e-5)

    with pytest.warns(UserWarning, match="versus_default"):
        dataset.write(records.drop_columns("timings_ns"), tmp_path / "ratios")

    def changed(name, values):
        return records.set_column(records.column_names.index(name), name, values)

    for cause, given in {
        "not the median": changed("seconds", pc.multiply(records["seconds"], 2)),
        "does not hold it": changed("machine", pa.repeat("other", len(dataset))),
        "no column 'steps'": records.drop_columns("steps"),
        "`origin` has a null": changed("origin", pa.nulls(len(dataset), pa.string())),
        "no record": records.slice(0, 0),
        "neither a time nor": own.append_column("seconds", pa.nulls(len(dataset), pa.float64())),
    }.items():
        with pytest.raises(foresee.Error, match=cause):
            dataset.write(given, tmp_path / "bad")
        assert not (tmp_path / "bad").exists()
    for cause, path in {"choose another place": dataset.path, "holds a dataset already": tmp_path / "own"}.items():
        with pytest.raises(foresee.Error, match=cause):
            dataset.write(random, path)
    pq.write_table(random, next((tmp_path / "own/records").iterdir()))
    with pytest.raises(foresee.Error, match="Dataset.write"):
        foresee.Dataset(tmp_path / "own")


def test_a_model_sees_schedules_shapes_and_the_machine_and_may_wrap_a_bundle(network, dataset, tmp_path):
    bundle = foresee.Bundle.pretrained()
    learnt = []

    class Wrapper(foresee.CostModel):
        def score(self, task, features, schedules):
            return bundle.score(task, features)

        def fine_tune(self, family, groups):
            learnt.extend(groups)

    assert foresee.evaluate(Wrapper(), dataset, against=bundle)["difference"]["pairwise"] == 0
    tuned = foresee.tune(network, tmp_path, trials=12, threads=1, cost_model=Wrapper(), dims={"batch": 64})
    assert tuned["cost_model"] == "own"
    for group in learnt + foresee.Dataset(tmp_path).groups():
        assert group.task.machine["threads"] == 1 and group.task.output_shapes == ((64, 40),)
        assert group.task.reduction == ((48,) if group.task.family == "dense" else (40,))
        np.testing.assert_array_equal(
            bundle.score(group.task, group.schedules), bundle.score(group.task, group.features)
        )
    with pytest.raises(foresee.Error, match="schedule 0"):
        bundle.score(learnt[0].task, [{"variant": "none", "steps": []}])
    assert [task["nodes"] for task in foresee.tasks(network, dims={"batch": 64})] == [["product", "y"], ["shares"]]
    foresee.report(tmp_path, tmp_path.parent / "page.html", bundle=bundle)
    assert "Worst picks" in (tmp_path.parent / "page.html").read_text()


def test_a_bundle_is_made_again_from_its_history(shipped):
    bundle = foresee.train(shipped, hold_out="dcgan", rounds=3, depth=3, width=16, sample=0.5, validation=0.3, seed=7)
    (step,) = bundle.info()["history"]
    assert step["dataset"] == shipped.info()["hash"] and step["parent"] is None
    assert foresee.train(shipped, **step["options"], seed=step["seed"]).info() == bundle.info()
    assert foresee.train(shipped, **step["options"]).info()["id"] != bundle.info()["id"]


def test_xgboost_finds_the_same_parts_and_real_importances(shipped, rows, tmp_path):
    foresee.train(shipped, model="gbdt", families="single", rounds=40, validation=0).save(tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    layers = [manifest["fallback"], *(family["pretrained"] for family in manifest["families"].values())]
    boosters = [xgboost.Booster(model_file=tmp_path / layer["file"]) for layer in layers]
    table = pq.read_table(rows).to_pandas()
    for record in (0, 500, len(shipped) - 1):
        data = xgboost.DMatrix(table.loc[table["record"] == record, list(foresee.COLUMNS)])
        theirs = sum(booster.predict(data, pred_contribs=True).sum(axis=0) for booster in boosters)
        ours = {part["name"]: part["value"] for part in foresee.explain(tmp_path, shipped, record)["parts"]}
        np.testing.assert_allclose([ours.get(name, 0) for name in [*foresee.COLUMNS, "baseline"]], theirs, atol=1e-5)

    # The covers are those of the training rows, so the baseline is near those rows' mean and the parts average out.
    data = xgboost.DMatrix(table[list(foresee.COLUMNS)])
    parts = boosters[0].predict(data, pred_contribs=True)[:, :-1]
    assert abs(parts.sum(axis=1).mean()) < 0.5 * parts.sum(axis=1).std()
    gains = boosters[0].get_score(importance_type="total_gain")
    assert min(gains.values()) > 0
    assert foresee.COLUMNS[np.abs(parts).mean(axis=0).argmax()] in sorted(gains, key=gains.get)[-10:]


@pytest.mark.parametrize("model", ["blend", "gbdt", "trunk", "pretrained"])
def test_the_manuals_snippet_gives_a_whole_score(shipped, rows, model, tmp_path, monkeypatch):
    bundle = foresee.Bundle.pretrained() if model == "pretrained" else foresee.train(shipped, model=model, rounds=10)
    bundle.save(tmp_path / "bundle")
    (tmp_path / "features.parquet").symlink_to(rows)
    monkeypatch.chdir(tmp_path)
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", (ROOT / "docs/explain-a-score.md").read_text(), re.DOTALL):
        exec(snippet, names)
    assert names["score"] == pytest.approx(foresee.explain(bundle, shipped, 0)["score"], abs=1e-3)


def test_the_example_goes_from_a_dataset_to_a_tuned_network(shipped, tmp_path):
    example = ROOT / "foresee/python/examples/own_model.py"
    assert len(example.read_text().splitlines()) < 60
    command = [sys.executable, example, shipped.path, "dcgan", tmp_path, "12"]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert float(printed.split()[1].rstrip(",")) > 0.6 and "ms tuned" in printed
    assert len(foresee.Dataset(tmp_path)) == 12


def test_adapt_scores_before_and_after_and_writes_a_bundle(network, dataset, tmp_path):
    # With records at hand, the result does not depend on how many the time allows.
    records = foresee.select(dataset, tmp_path / "records")
    adapted = foresee.adapt(tmp_path / "mine", network, time=0.001, records=records, dims={"batch": 64})
    assert adapted["records"] == len(dataset)
    assert 0 < adapted["before"]["records"] == adapted["after"]["records"] < len(dataset)
    assert foresee.Bundle.load(tmp_path / "mine").info()["id"] == adapted["id"]
    with pytest.raises(foresee.Error, match="another place"):
        foresee.adapt(tmp_path / "mine", init=tmp_path / "mine")


@pytest.mark.parametrize("compression", ["gzip", "lz4", "snappy", "zstd"])
def test_scores_are_read_under_each_common_compression(dataset, tmp_path, compression):
    labels = dataset.labels()
    scores = pa.table({"record": labels["record"], "score": labels["label"]})
    pq.write_table(scores, tmp_path / "scores.parquet", compression=compression)
    assert foresee.evaluate(tmp_path / "scores.parquet", dataset)["top1"] == 1
