//! Random tasks under random schedules agree with the interpreter. `FORESEE_SEEDS=FIRST..END` runs other seeds.

mod gpu;
mod harness;
mod narrow;
mod schedules;
mod tasks;

use foresee_codegen::Scheduled;
use foresee_program::{
    Api, DType, DagBuilder, Extension, Isa, Machine, Scalar, Schedule, Stage, Task, Tensor, UnaryOp, interpret,
    lower_for,
};
use foresee_space::{Genome, Space};
use gpu::OnGpu;
use harness::{Platform, Runner};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use std::ops::Range;

type Draw = fn(u64, &mut Pcg64Mcg) -> Task;

fn host(compiler: &'static [&'static str]) -> Platform {
    #[cfg(target_arch = "x86_64")]
    let isa = match (is_x86_feature_detected!("avx512bw"), is_x86_feature_detected!("avx2")) {
        (true, _) => Isa::Avx512,
        (_, true) => Isa::Avx2,
        _ => Isa::Baseline,
    };
    #[cfg(not(target_arch = "x86_64"))]
    let isa = Isa::Neon;
    Platform { machine: Machine::generic(isa, 2), compiler, emulator: None }
}

fn extended(isa: Isa, extensions: Vec<Extension>) -> Machine {
    let mut machine = Machine::generic(isa, 2);
    machine.extensions = extensions;
    machine
}

fn random_input(stage: &Stage, rng: &mut impl Rng) -> Tensor {
    let elements = 0..stage.elements();
    match stage.dtype {
        DType::F32 => Tensor::f32(&stage.shape, elements.map(|_| rng.random_range(-8..=8) as f32 / 8.0).collect()),
        DType::F64 => Tensor::f64(&stage.shape, elements.map(|_| f64::from(rng.random_range(-8..=8)) / 8.0).collect()),
        DType::I64 => Tensor::i64(&stage.shape, elements.map(|_| rng.random_range(0..6)).collect()),
        DType::Bool => Tensor::bool(&stage.shape, elements.map(|_| rng.random()).collect()),
        DType::U8 | DType::I32 => {
            let bytes: Vec<u8> = (0..stage.bytes()).map(|_| rng.random()).collect();
            Tensor::from_bytes(&stage.shape, stage.dtype, &bytes)
        }
        half => {
            Tensor::collect(&stage.shape, half, elements.map(|_| Scalar::F32(rng.random_range(-8..=8) as f32 / 8.0)))
        }
    }
}

fn same(expected: &Tensor, actual: &Tensor) -> bool {
    match expected.as_f32().zip(actual.as_f32()) {
        Some((expected, actual)) => expected.iter().zip(actual).all(|(e, a)| (e - a).abs() <= 1e-5 * (1.0 + e.abs())),
        None => expected == actual,
    }
}

/// A schedule of a task of the same kind with other sizes, on another machine, fitted to `space`.
fn adapted(draw: Draw, seed: u64, space: &Space, own: &Machine) -> Option<Genome> {
    let rng = &mut Pcg64Mcg::seed_from_u64(!seed);
    let machine = Machine::generic([Isa::Baseline, Isa::Avx2, Isa::Avx512][rng.random_range(0..3)], 3);
    let from = Space::new(&draw(seed, rng), if own.gpu.is_some() { own } else { &machine });
    space.adapt(&from, &from.sample(rng))
}

fn check(platform: &impl Runner, seeds: Range<u64>) -> [usize; schedules::STEP_KINDS] {
    check_drawn(tasks::random_task, platform, seeds)
}

fn check_drawn(draw: Draw, platform: &impl Runner, seeds: Range<u64>) -> [usize; schedules::STEP_KINDS] {
    let chosen = std::env::var("FORESEE_SEEDS").ok().map(|text| {
        let (first, end) = text.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    });
    let mut used = [0; schedules::STEP_KINDS];
    let mut failures = Vec::new();
    for seed in chosen.unwrap_or(seeds) {
        let rng = &mut Pcg64Mcg::seed_from_u64(seed);
        let task = draw(seed, rng);
        let machine = platform.machine();
        let space = Space::new(&task, platform.machine());
        let one = space.sample(rng);
        let other = space.sample(rng);
        let mixed = space.crossover(&one, &other, rng).unwrap_or(other);
        let mutant = (0..6).fold(mixed, |genome, _| space.mutate(&genome, rng));
        let mut schedules = vec![space.default_schedule().clone(), space.schedule(&one), space.schedule(&mutant)];
        schedules.extend(adapted(draw, seed, &space, machine).map(|genome| space.schedule(&genome)));
        for schedule in &schedules {
            assert_eq!(
                space.genome(schedule).map(|genome| space.schedule(&genome)).as_ref(),
                Some(schedule),
                "seed {seed}"
            );
        }
        assert_eq!(lower_for(&task, &schedules[0], machine).err(), None, "seed {seed}");
        schedules.retain(|schedule| lower_for(&task, schedule, machine).is_ok());
        schedules.push(schedules::extend((&task, machine), schedules[schedules.len() - 1].clone(), 4, &mut used, rng));
        schedules.extend(
            [8, 16, 24]
                .map(|count| schedules::extend((&task, machine), Schedule::direct(Vec::new()), count, &mut used, rng)),
        );

        let inputs: Vec<Tensor> = task.inputs().map(|stage| random_input(stage, rng)).collect();
        let expected = interpret(task.dag(), &inputs.iter().collect::<Vec<_>>()).unwrap();
        let programs: Vec<_> = schedules.iter().map(|schedule| Scheduled::new(&task, schedule).unwrap()).collect();
        let together = platform.run(&programs, &inputs);
        for (n, program) in programs.iter().enumerate() {
            let alone = |_| platform.run(&programs[n..=n], &inputs).map(|mut all| all.remove(0));
            match together.as_ref().map(|all| all[n].clone()).or_else(alone) {
                Ok(actual) if expected.iter().zip(&actual).all(|(expected, actual)| same(expected, actual)) => {}
                outcome => failures.push(format!(
                    "seed {seed}: {}\n{}",
                    outcome.err().unwrap_or("wrong output".into()),
                    program.nest
                )),
            }
        }
    }
    assert!(failures.is_empty(), "{} programs failed\n{}", failures.len(), failures.join("\n"));
    used
}

#[test]
fn every_step_keeps_the_result() {
    let used = check(&host(&["gcc"]), 0..32);
    assert!(used.iter().all(|&count| count > 0), "a kind of step was never tried: {used:?}");
}

#[test]
fn narrow_vectors_keep_the_result() {
    check(&Platform { machine: Machine::generic(Isa::Baseline, 4), compiler: &["gcc"], emulator: None }, 100..108);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn narrow_numbers_keep_the_result_with_and_without_extensions() {
    use Extension::{Avx512Bf16, Avx512Vnni, AvxVnni};
    let has_both = is_x86_feature_detected!("avx512vnni") && is_x86_feature_detected!("avx512bf16");
    let targets = [
        (Isa::Baseline, vec![], true),
        (Isa::Avx2, vec![], is_x86_feature_detected!("avx2")),
        (Isa::Avx2, vec![AvxVnni], is_x86_feature_detected!("avxvnni")),
        (Isa::Avx512, vec![], is_x86_feature_detected!("avx512bw")),
        (Isa::Avx512, vec![Avx512Vnni, Avx512Bf16], has_both),
    ];
    for (first, (isa, extensions, is_here)) in (700..).step_by(5).zip(targets) {
        if !is_here {
            eprintln!("not run: this processor has no {isa} with {extensions:?}");
            continue;
        }
        let machine = extended(isa, extensions);
        check_drawn(narrow::random_task, &Platform { machine, compiler: &["gcc"], emulator: None }, first..first + 5);
    }
}

#[test]
#[ignore = "needs Clang"]
fn clang_agrees_and_no_access_is_out_of_bounds() {
    check(&host(&["clang", "-O0", "-fsanitize=address"]), 200..216);
    check(&host(&["clang"]), 216..224);
    check_drawn(narrow::random_task, &host(&["clang"]), 230..235);
}

#[test]
#[ignore = "needs an Arm cross-compiler and qemu-user"]
fn neon_agrees_under_emulation() {
    let compiler = &["aarch64-linux-gnu-gcc", "-static"];
    check(&Platform { machine: Machine::generic(Isa::Neon, 2), compiler, emulator: Some("qemu-aarch64") }, 300..316);
    for extensions in [vec![], vec![Extension::DotProd]] {
        let machine = extended(Isa::Neon, extensions);
        check_drawn(narrow::random_task, &Platform { machine, compiler, emulator: Some("qemu-aarch64") }, 320..325);
    }
}

#[test]
fn cuda_text_keeps_the_result_on_the_cpu() {
    check(&OnGpu::new(Api::Cuda, &[]), 400..416);
    check_drawn(narrow::random_task, &OnGpu::new(Api::Cuda, &[]), 420..425);
}

#[test]
#[ignore = "needs PoCL"]
fn opencl_keeps_the_result() {
    check(&OnGpu::new(Api::OpenCl, &[]), 500..508);
    check_drawn(narrow::random_task, &OnGpu::new(Api::OpenCl, &[]), 510..515);
}

#[test]
#[ignore = "needs Oclgrind"]
fn opencl_has_no_races_or_bad_accesses() {
    let environment = [("OCL_ICD_VENDORS", "/usr/lib/oclgrind/liboclgrind-rt-icd.so"), ("OCLGRIND_DATA_RACES", "1")];
    check(&OnGpu::new(Api::OpenCl, &environment), 600..616);
}

#[test]
fn vector_functions_are_accurate_and_keep_special_values() {
    let special =
        [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, f32::MAX, f32::MIN, 88.7, 88.8, -87.0, -200.0, 1e-20, -1e-5];
    let values: Vec<f32> = special.into_iter().chain((0..4084).map(|n| (n as f32 - 2042.0) / 170.0)).collect();
    let platform = host(&["gcc"]);
    let shape = [values.len() as i64];
    for op in [UnaryOp::Exp, UnaryOp::Erf, UnaryOp::Tanh] {
        let mut dag = DagBuilder::default();
        let x = dag.input("x", &shape, DType::F32);
        let y = dag.compute("y", &shape, |i| x.at(i.to_vec()).unary(op));
        let task = Task::new("test", Vec::new(), dag.finish(&[y]).unwrap());
        let program = Scheduled::new(&task, Space::new(&task, &platform.machine).default_schedule()).unwrap();
        assert!(!foresee_codegen::Kernel::emit(&program.nest, &platform.machine).phases[0].body.contains("__builtin"));
        let input = Tensor::f32(&shape, values.clone());
        let expected = interpret(task.dag(), &[&input]).unwrap();
        let actual = platform.run(&[program], &[input]).unwrap();
        for ((x, e), a) in values.iter().zip(expected[0].as_f32().unwrap()).zip(actual[0][0].as_f32().unwrap()) {
            let close = e == a || (e.is_finite() && (e - a).abs() <= 5e-7 * e.abs()) || (e.is_nan() && a.is_nan());
            assert!(close, "{op:?}({x}) is {a}, not {e}");
        }
    }
}
