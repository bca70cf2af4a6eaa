use foresee_models::{RowGroup, RowModels};

/// Programs of two rows, whose first column decides their time.
fn programs() -> Vec<[f32; 6]> {
    (0..60).map(|n| [n as f32, (n * 7 % 11) as f32, 1.0, 0.0, 0.0, 2.0]).collect()
}

fn group<'a>(family: &'a str, programs: &'a [[f32; 6]], time: fn(f64) -> f64) -> RowGroup<'a> {
    RowGroup { family, programs: programs.iter().map(|rows| (&rows[..], Some(time(rows[0].into())))).collect() }
}

fn prefers_small(models: &RowModels, family: &str) -> Option<bool> {
    let programs = programs();
    models.score(family, &[&programs[3], &programs[55]]).unwrap().map(|scores| scores[0] > scores[1])
}

#[test]
fn pretraining_serves_new_families_and_fine_tuning_changes_only_its_own() {
    let programs = programs();
    let mut models = RowModels::new("test", 3).unwrap();
    assert_eq!(prefers_small(&models, "conv"), None);
    models.pretrain(&[group("conv", &programs, |n| 100.0 + n)], 0).unwrap();
    assert_eq!(prefers_small(&models, "dense"), Some(true));
    models.fine_tune("dense", &[group("dense", &programs, |n| 160.0 - n)]).unwrap();
    assert_eq!((prefers_small(&models, "conv"), prefers_small(&models, "dense")), (Some(true), Some(false)));

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("models");
    models.save(&path).unwrap();
    let loaded = RowModels::load(&path, "test", 3).unwrap();
    assert_eq!(loaded.score("dense", &[&programs[9]]).unwrap(), models.score("dense", &[&programs[9]]).unwrap());
    assert!(RowModels::load(&path, "other", 3).unwrap_err().to_string().contains("test (3 columns)"));
    let whole = std::fs::read(&path).unwrap();
    std::fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    assert!(RowModels::load(&path, "test", 3).unwrap_err().to_string().contains("corrupt"));
}

#[test]
fn bad_rows_are_refused() {
    let mut models = RowModels::new("test", 3).unwrap();
    assert!(models.score("conv", &[&[1.0, 2.0]]).unwrap_err().to_string().contains("3 columns"));
    assert!(models.score("conv", &[&[1.0, f32::NAN, 2.0]]).unwrap_err().to_string().contains("NaN"));
    assert!(models.pretrain(&[group("conv", &programs(), |_| 1.0)], 0).unwrap_err().to_string().contains("nothing"));
    assert!(RowModels::new("test", 0).is_err());
}
