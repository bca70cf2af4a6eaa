//! Saving and loading.

use std::fs;
use std::path::Path;

use foresee_featurize::Definition;
use foresee_models::{Bundle, CostModel, Model, ModelError};
use foresee_program::FamilyRule;
use tempfile::tempdir;

use crate::invented::*;

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn saving_keeps_the_online_trees_and_replaces_an_older_bundle() {
    let folder = tempdir().unwrap();
    for mut bundle in PRETRAINED.clone() {
        fine_tune(&mut bundle, &matmul("dense", 48, 40), (6, 24));
        bundle.save(folder.path()).unwrap();
        assert!(Bundle::load(folder.path()).unwrap() == bundle, "{}", bundle.model());
    }

    let scratch = Bundle::scratch(FamilyRule::PerTask, &machine());
    scratch.save(folder.path()).unwrap();
    assert_eq!((Bundle::load(folder.path()).unwrap(), names(folder.path())), (scratch, vec!["manifest.json".into()]));
}

#[test]
fn a_folder_of_other_files_is_left_alone() {
    for (name, content) in
        [("notes.txt", "mine"), ("manifest.json", "{\"format\": \"other\"}"), ("manifest.json", "mine")]
    {
        let folder = tempdir().unwrap();
        fs::write(folder.path().join(name), content).unwrap();
        assert!(PRETRAINED[0].save(folder.path()).unwrap_err().to_string().contains(name));
        assert_eq!(
            (names(folder.path()).len(), fs::read_to_string(folder.path().join(name)).unwrap()),
            (1, content.into())
        );
    }
}

#[test]
fn damage_is_reported_with_the_file_and_the_cause() {
    type Damage = fn(String) -> String;
    let cases: [(usize, &str, Damage); 9] = [
        (0, "truncated", |text| text[..200].into()),
        (0, "newer format", |text| text.replacen("\"version\": 2", "\"version\": 3", 1)),
        (0, "no version 1", |text| text.replacen("\"version\": 2", "\"version\": 1", 1)),
        (0, "no trunk network", |text| text.replace("gbdt", "trunk")),
        (0, "no column `lanes`", |text| text.replace("lanes_used", "lanes")),
        (0, "`packed` is listed twice", |text| text.replace("lanes_used", "packed")),
        (0, "no definition 5", |text| text.replacen("\"version\": 6", "\"version\": 5", 1)),
        (1, "truncated", |text| text[..200].into()),
        (1, "checksum", |text| text.replacen('1', "2", 1)),
    ];
    let folder = tempdir().unwrap();
    let mut bundle = Bundle::scratch(FamilyRule::CoreOp, &machine());
    fine_tune(&mut bundle, &matmul("dense", 48, 40), (2, 8));
    for (file, cause, damage) in cases {
        bundle.save(folder.path()).unwrap();
        let name = &names(folder.path())[file];
        let path = folder.path().join(name);
        fs::write(&path, damage(fs::read_to_string(&path).unwrap())).unwrap();
        let error = Bundle::load(folder.path()).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(cause), "{cause}: {error}");
    }
    assert!(matches!(Bundle::load(folder.path().join("absent")), Err(ModelError::NotABundle { .. })));
}

#[test]
fn a_network_that_does_not_fit_its_manifest_is_refused() {
    let folder = tempdir().unwrap();
    let manifest = folder.path().join("manifest.json");
    for (from, to, cause) in [
        ("\"trunk\"", "\"mlp\"", "where a mlp network has"),
        ("\"trunk\"", "\"gbdt\"", "has no network"),
        ("\"families\": [", "\"families\": [\"more\",", "`families` is"),
        ("network-", "../network-", "not the name"),
    ] {
        PRETRAINED[1].save(folder.path()).unwrap();
        fs::write(&manifest, fs::read_to_string(&manifest).unwrap().replace(from, to)).unwrap();
        let error = Bundle::load(folder.path()).unwrap_err().to_string();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

/// Saves `bundle`, edits the features that its manifest states, and loads it.
fn with_features(bundle: &Bundle, edit: impl FnOnce(&mut serde_json::Value)) -> Bundle {
    let folder = tempdir().unwrap();
    bundle.save(folder.path()).unwrap();
    let path = folder.path().join("manifest.json");
    let mut manifest: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    edit(&mut manifest["features"]);
    fs::write(&path, manifest.to_string()).unwrap();
    Bundle::load(folder.path()).unwrap()
}

#[test]
fn a_bundle_finds_its_columns_by_name() {
    let task = matmul("dense", 48, 40);
    let reversed = |bundle: &Bundle| with_features(bundle, |it| it["columns"].as_array_mut().unwrap().reverse());
    for bundle in &PRETRAINED[..3] {
        // Under the wrong names its models read other columns, and reversing those names again puts each back.
        let confused = reversed(bundle);
        assert_ne!(scores(&confused, &task), scores(bundle, &task), "{}", bundle.model());
        assert!(reversed(&confused) == *bundle, "{}", bundle.model());
    }
}

#[test]
fn a_bundle_keeps_its_definition_through_training_and_saving() {
    let old = with_features(&PRETRAINED[2], |it| it["version"] = 4.into());
    assert_eq!((PRETRAINED[2].definition(), CostModel::definition(&old)), (Definition::Version6, Definition::Version4));
    let continued = holding_out_new(Model::Blend, |options| {
        options.init = Some(old);
        options.rounds = Some(1);
    });
    assert_eq!(with_features(&continued, |it| assert_eq!(it["version"], 4)).definition(), Definition::Version4);
}
