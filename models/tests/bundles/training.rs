//! Pretraining and adapting.

use foresee_dataset::Dataset;
use foresee_models::{Bundle, Loss, Model, ModelError, TrainOptions, train};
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
    }
}

#[test]
fn nothing_to_train_on_is_an_error() {
    let nothing_left = trained(&DATASET, |options| options.hold_out = vec!["seen".into(), "new".into()]);
    assert!(matches!(nothing_left, Err(ModelError::NoData(_))));
    assert!(matches!(trained(&Dataset::default(), |_| ()), Err(ModelError::NoData(_))));
}
