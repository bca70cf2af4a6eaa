//! Pretraining and adapting.

use foresee_dataset::Dataset;
use foresee_models::{Bundle, Loss, Model, ModelError, TrainOptions, Validation, train};
use foresee_program::{FamilyRule, Isa, Machine};

use crate::invented::*;

#[test]
fn every_model_under_every_loss_learns_what_the_estimate_gets_wrong() {
    let other = |model| if model == Model::Mlp { Loss::Regression } else { Loss::Ranking };
    let others = MODELS.map(|model| holding_out_new(model, |options| options.loss = Some(other(model))));
    let losses = ["its default loss", "the other loss"].into_iter().flat_map(|loss| MODELS.map(|model| (model, loss)));
    for (bundle, (model, loss)) in PRETRAINED.iter().chain(&others).zip(losses) {
        let evaluation = evaluate(bundle, &DATASET, &on("new")).unwrap();
        let all = evaluation.all;
        let learnt = all.bundle.top1 > 0.8 && all.bundle.pairwise > 0.7;
        assert!(learnt, "{model} under {loss} needs a top-1 over 0.8 and a pairwise over 0.7, and has {}", all.bundle);
        assert!(all.roofline.top1 < 0.7 && all.random.pairwise == 0.5, "{all:?}");
        assert_eq!((all.bundle.tasks, evaluation.overlap.core_tasks, bundle.model()), (4, 0, model));
        assert_eq!((bundle.training().records, bundle.validation().unwrap().tasks), (300, 2));
    }
    assert!(PRETRAINED.iter().zip(&others).all(|(a, b)| a != b));
}

#[test]
fn the_seed_decides_the_bundle_and_the_thread_count_does_not() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    for model in MODELS {
        let short = |seed| holding_out_new(model, |options| (options.rounds, options.seed) = (Some(10), seed));
        let bundle = short(0);
        assert!(pool.install(|| short(0)) == bundle, "{model}");
        assert_ne!(scores(&short(1), &matmul("dense", 48, 40)), scores(&bundle, &matmul("dense", 48, 40)), "{model}");
    }
}

#[test]
fn training_stops_when_the_validation_tasks_gain_no_more() {
    let mut options = TrainOptions::default();
    options.model = Some(Model::Gbdt);
    options.rounds = Some(100_000);
    let mut last = None;
    train(&*DATASET, &options, &NoCompiler, &mut |now| {
        last = now.merit.map(|merit| (now.done, now.most, merit)).or(last)
    })
    .unwrap();
    assert!(matches!(last, Some((..1000, 100_000, 0.9..=1.0))), "{last:?}");
}

#[test]
fn an_unseen_family_or_another_rule_falls_back_on_the_model_of_all() {
    let dense = matmul("dense", 48, 40);
    let other = matmul("other", 48, 40);
    for bundle in &PRETRAINED[..3] {
        assert_eq!(first_choice(bundle, &other), Some(DENSE_FAVOURITE), "{}", bundle.model());
        assert_eq!(scores(&bundle.clone().with_rule(FamilyRule::Single), &dense), scores(bundle, &other));
    }
    assert_ne!(scores(&PRETRAINED[1], &dense), scores(&PRETRAINED[1], &other));
}

#[test]
fn several_machines_need_a_choice_and_a_bundle_adapts_to_another_from_a_sample() {
    let other = Machine::generic(Isa::Neon, 1);
    let dataset = dataset(|writer| fill(writer, &other, "small", &[(24, 40), (48, 72), (96, 24), (72, 56)], (4, 16)));
    let error = trained(&dataset, |_| ()).unwrap_err().to_string();
    assert!(error.contains(&other.key().0) && error.contains("AVX2"), "{error}");
    let both = trained(&dataset, |it| (it.machine, it.rounds) = (Some("all".into()), Some(1))).unwrap();
    assert_eq!((both.machine(), both.training().records), (&machine(), 720));

    let adapt = |init: &Bundle, set: fn(&mut TrainOptions)| {
        trained(&dataset, |options| {
            options.init = Some(init.clone());
            options.machine = Some("neon".into());
            options.sample = Some(0.5);
            set(options);
        })
    };
    let refusal = |set| adapt(&PRETRAINED[0], set).unwrap_err();
    assert!(matches!(refusal(|it| it.machine = Some("power9".into())), ModelError::UnknownMachine { .. }));
    assert!(matches!(refusal(|it| it.rule = Some(FamilyRule::Single)), ModelError::RuleMismatch { .. }));
    assert!(matches!(refusal(|it| it.model = Some(Model::Mlp)), ModelError::ModelMismatch { .. }));
    assert!(matches!(refusal(|it| it.sample = Some(f64::NAN)), ModelError::BadShare(_)));

    let mut options = on("small");
    options.machine = Some(other.key().0);
    let pairwise = |bundle: &Bundle| evaluate(bundle, &dataset, &options).unwrap().all.bundle.pairwise;
    for init in &PRETRAINED[..3] {
        let adapted = adapt(init, |_| ()).unwrap();
        assert_eq!((adapted.machine(), adapted.training().records, adapted.model()), (&other, 420, init.model()));
        let before = pairwise(init);
        let after = pairwise(&adapted);
        assert!(after > before + 0.1, "{}: {before} to {after}", init.model());

        let summary = adapted.summary();
        let told = summary.adaptation.unwrap();
        assert_eq!((summary.records, &adapted.history()[1].parent), (120, &Some(init.id())));
        assert!(told.held_aside && told.models_changed && told.after.pairwise > told.before.pairwise, "{told:?}");
    }
}

#[test]
fn a_sample_that_is_too_small_to_judge_changes_no_score() {
    let other = Machine::generic(Isa::Neon, 1);
    let dataset = dataset(|writer| fill(writer, &other, "small", &[(48, 40)], (6, 24)));
    let init = &PRETRAINED[2];
    let adapt = |validation: Validation| {
        let set = |it: &mut TrainOptions| {
            (it.init, it.machine, it.sample) = (Some(init.clone()), Some("neon".into()), Some(0.2));
            it.validation = validation;
        };
        trained(&dataset, set).unwrap()
    };
    let task = matmul("dense", 48, 40);
    let guarded = adapt(Validation::default());
    assert_eq!(scores(&guarded, &task), scores(init, &task));
    assert!(!guarded.summary().adaptation.unwrap().models_changed && guarded.summary().records == 0);
    assert!(guarded.stored_tasks().any(|(_, machine)| *machine == other));
    assert_ne!(scores(&adapt(Validation::Share(0.0)), &task), scores(init, &task));

    let mut tuned = init.clone();
    fine_tune_on(&mut tuned, &task, 0..7, |tile| seconds(tile, (6, 24)));
    assert_eq!(scores(&tuned, &task), scores(init, &task));
    fine_tune_on(&mut tuned, &task, 0..8, |tile| seconds(tile, (6, 24)));
    assert_ne!(scores(&tuned, &task), scores(init, &task));
}

#[test]
fn nothing_to_train_on_is_an_error() {
    let nothing_left = trained(&DATASET, |options| options.hold_out = vec!["seen".into(), "new".into()]);
    assert!(matches!(nothing_left, Err(ModelError::NoData(_))));
    assert!(matches!(trained(&Dataset::default(), |_| ()), Err(ModelError::NoData(_))));
}

#[test]
fn each_setting_changes_the_bundle_and_a_useless_one_is_refused() {
    let short = |model: Model, set: fn(&mut TrainOptions)| {
        trained(&DATASET, |options| {
            options.model = Some(model);
            options.rounds = Some(10);
            set(options);
        })
    };
    let settings: [fn(&mut TrainOptions); 6] = [
        |_| (),
        |it| it.depth = Some(1),
        |it| it.tree_rate = Some(0.5),
        |it| it.network_rate = Some(0.01),
        |it| it.width = Some(9),
        |it| it.validation = Validation::Share(0.0),
    ];
    let bundles = settings.map(|set| short(Model::Blend, set).unwrap());
    assert_eq!(bundles.iter().map(Bundle::id).collect::<std::collections::HashSet<_>>().len(), settings.len());
    assert!(bundles[0].validation().is_some() && bundles[5].validation().is_none());
    let folder = tempfile::tempdir().unwrap();
    bundles[4].save(folder.path()).unwrap();
    assert!(Bundle::load(folder.path()).unwrap() == bundles[4]);

    let refusal = |model, set| short(model, set).unwrap_err().to_string();
    assert!(refusal(Model::Trunk, settings[1]).contains("no trees"));
    assert!(refusal(Model::Gbdt, settings[4]).contains("no network"));
    assert!(refusal(Model::Gbdt, |it| it.depth = Some(13)).contains("from 1 to 12"));
    assert!(refusal(Model::Mlp, |it| it.network_rate = Some(f64::NAN)).contains("above 0"));
    assert!(refusal(Model::Gbdt, |it| it.validation = Validation::Share(1.0)).contains("below 1"));
    assert!(
        refusal(Model::Trunk, |it| (it.init, it.width) = (Some(PRETRAINED[1].clone()), Some(9))).contains("width 96")
    );
}

#[test]
fn a_chosen_validation_set_is_watched_and_never_learnt_from() {
    let with = |validation: Validation| trained(&DATASET, |it| (it.validation, it.rounds) = (validation, Some(20)));
    let bundle = with(Validation::Networks(vec!["new".into()])).unwrap();
    assert_eq!((bundle.summary().records, bundle.stored_tasks().count()), (300, 10));
    // No last stretch has changed the bundle since it was validated.
    let scored = evaluate(&bundle, &DATASET, &on("new")).unwrap();
    assert!((scored.all.bundle.pairwise - bundle.validation().unwrap().pairwise).abs() < 1e-9);
    assert_eq!(scored.overlap.tasks, 4, "what chose where to stop is not held out");
    for curve in bundle.curves().iter().filter(|curve| curve.family.is_none()) {
        let [first, .., last] = curve.points[..] else { panic!("{curve:?}") };
        assert!(last.training > first.training && last.validation > first.validation, "{curve:?}");
    }

    assert!(matches!(with(Validation::Dataset(Box::new(DATASET.clone()))), Err(ModelError::OnlyValidation)));
    assert!(matches!(with(Validation::Dataset(Box::default())), Err(ModelError::NoData("validate on"))));
}
