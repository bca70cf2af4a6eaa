"""Tunes with real TVM."""

from unittest import mock

import numpy as np
import pytest
import tvm
from foresee.tvm import FamilyModel, family_of
from tvm import te
from tvm.s_tir import meta_schedule as ms

import foresee

TARGET = tvm.target.Target({"kind": "llvm", "num-cores": 2})


def matmul(size):
    a, b, k = te.placeholder((size, size)), te.placeholder((size, size)), te.reduce_axis((0, size))
    product = te.compute((size, size), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="matmul")
    return tvm.IRModule({"main": te.create_prim_func([a, b, product])})


def tune(module, folder, model):
    def build(module, target, _params):
        import tvm

        return tvm.driver.build(module, target=target)

    return ms.tune_tir(
        module,
        TARGET,
        str(folder),
        max_trials_global=24,
        num_trials_per_iter=12,
        cost_model=model,
        builder=ms.builder.LocalBuilder(f_build=build),
        strategy=ms.search_strategy.EvolutionarySearch(population_size=48, init_min_unmeasured=16, genetic_num_iters=1),
        seed=1,
    )


def scores_and_speeds(model, module, database):
    records = database.get_all_tuning_records()
    scores = model.predict(ms.TuneContext(module, target=TARGET), [it.as_measure_candidate() for it in records])
    return scores, np.array([1 / np.median([float(seconds) for seconds in it.run_secs]) for it in records])


def test_a_model_learns_online_pretrains_from_the_folder_and_tunes_another_task(tmp_path):
    online, small, large = FamilyModel(), matmul(96), matmul(128)
    database = tune(small, tmp_path / "first", online)
    scores, speeds = scores_and_speeds(online, small, database)
    assert family_of(small) == "matmul" and np.corrcoef(np.log(scores), np.log(speeds))[0, 1] > 0.7

    pretrained = FamilyModel()
    assert pretrained.pretrain(tmp_path / "first") == len(speeds) > 12
    pretrained.save(tmp_path / "model")
    loaded = FamilyModel(tmp_path / "model")
    before = scores_and_speeds(loaded, small, database)[0]
    # TVM's features of one program may differ between two extractions, so both models get the same ones.
    candidates = [record.as_measure_candidate() for record in database.get_all_tuning_records()]
    context = ms.TuneContext(small, target=TARGET)
    extractor = ms.feature_extractor.PerStoreFeature
    with mock.patch.object(extractor, "extract_from", return_value=extractor().extract_from(context, candidates)):
        np.testing.assert_array_equal(loaded.predict(context, candidates), pretrained.predict(context, candidates))

    schedule = ms.tir_integration.compile_tir(tune(large, tmp_path / "second", loaded), large, TARGET)
    assert not np.array_equal(before, scores_and_speeds(loaded, small, database)[0])
    a, b, product = (tvm.runtime.tensor(np.random.rand(128, 128).astype("float32")) for _ in range(3))
    tvm.driver.build(schedule.mod, target=TARGET)(a, b, product)
    np.testing.assert_allclose(product.numpy(), a.numpy() @ b.numpy(), rtol=1e-4)


def test_bad_folders_and_files_name_their_cause(tmp_path):
    with pytest.raises(foresee.Error, match="not a work folder"):
        FamilyModel().pretrain(tmp_path)
    for name in ("database_workload.json", "database_tuning_record.json"):
        (tmp_path / name).write_text("[nonsense\n")
    with pytest.raises(foresee.Error, match="cannot read the records"):
        FamilyModel().pretrain(tmp_path)
    with pytest.raises(foresee.Error, match="corrupt"):
        FamilyModel(tmp_path / "database_workload.json")
