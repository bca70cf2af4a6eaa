//! A library whose convolution has a Winograd form gives the plain form's result wherever that one's would be spoilt.

#[path = "../compiler/graph/tests/common/mod.rs"]
mod onnx;

use foresee_codegen::{Ports, write_library};
use foresee_graph::Network;
use foresee_measure::{Compiler, Library, compile_library, find_gpus, host_machine};
use foresee_program::{Api, Data, Machine, Schedule, Task, Tensor, lower_for};
use foresee_space::Space;
use onnx::{Model, ints, random};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

const SHAPE: [i64; 4] = [2, 16, 9, 10];

fn convolution() -> Model {
    let model = Model::new(13).input("x", "2 16 9 10").floats("w", &random(&[16, 16, 3, 3], 1));
    model.node("Conv", "x,w", "y", &[ints("pads", &[1, 1, 1, 1])])
}

/// The library of a network whose first task is a convolution, with that in the form `variant`.
fn library(network: &Network, variant: &str, machine: &Machine) -> Library {
    let task = &network.tasks[0];
    let folder = tempfile::tempdir().unwrap();
    let space = Space::new(task, machine);
    let mut rng = Pcg64Mcg::seed_from_u64(0);
    let mut sampled = (0..2000).map(|_| space.schedule(&space.sample(&mut rng)));
    let schedule = sampled.find(|it| it.variant == variant && lower_for(task, it, machine).is_ok()).unwrap();
    let default = |task: &Task| -> Schedule { Space::new(task, machine).default_schedule().clone() };
    let schedules: Vec<_> =
        [schedule].into_iter().chain(network.tasks[1..].iter().map(default)).map(Into::into).collect();
    write_library(network, &schedules, &default, machine, "net", folder.path()).unwrap();
    compile_library(&Compiler::find().unwrap(), folder.path(), "net", machine).unwrap();
    Library::load(folder.path(), "net", &Ports::of(network), 0).unwrap()
}

fn check(machine: &Machine) {
    let network = convolution().output("y").open();
    for variant in ["winograd2", "winograd4"] {
        let mut library = library(&network, variant, machine);
        let mut results = Vec::new();
        for value in [0.5, f32::NAN, f32::INFINITY, -1e9, 0.5] {
            let mut x = random(&SHAPE, 2);
            let Data::F32(values) = &mut x.data else { unreachable!() };
            values[1440 + 3 * 90 + 45] = value;
            let expected = network.interpret(std::slice::from_ref(&x)).unwrap().remove(0);
            let actual = library.run(&[x]).unwrap().remove(0);
            for (wanted, got) in expected.as_f32().unwrap().iter().zip(actual.as_f32().unwrap()) {
                let is_near = wanted.is_finite() && (wanted - got).abs() <= 1e-4 * (1.0 + wanted.abs());
                assert!(is_near || wanted == got || wanted.is_nan() && got.is_nan(), "{variant} with {value}: {got}");
            }
            results.push(actual);
        }
        // The first image is the same each time, so its bits tell which form ran.
        let first_image = |result: &Tensor| result.as_f32().unwrap()[..1440].to_vec();
        assert_ne!(first_image(&results[0]), first_image(&results[1]), "{variant} never ran");
        assert_eq!(results[0], results[4], "{variant} did not come back");
    }
}

#[test]
fn a_nan_an_infinity_or_a_mask_stays_in_its_windows() {
    check(&host_machine(None));
}

#[test]
fn a_normalization_finds_no_noise_in_a_region_of_zeros() {
    let model = convolution()
        .floats("least", &Tensor::f32(&[], vec![1e-12]))
        .node("ReduceL2", "y", "length", &[ints("axes", &[1])])
        .node("Clip", "length,least", "clipped", &[])
        .node("Div", "y,clipped", "unit", &[]);
    let network = model.output("unit").open();
    let mut x = random(&SHAPE, 2);
    let Data::F32(values) = &mut x.data else { unreachable!() };
    values.chunks_mut(10).for_each(|row| row[5..].fill(0.0));
    let unit = library(&network, "winograd4", &host_machine(None)).run(&[x]).unwrap().remove(0);
    assert!(unit.as_f32().unwrap().chunks(10).all(|row| row[5] != 0.0 && row[6..] == [0.0; 4]));
}

#[test]
#[ignore = "needs PoCL"]
fn it_does_on_a_gpu_too() {
    check(&find_gpus(Api::OpenCl, &Compiler::find().unwrap()).unwrap()[0].machine);
}

#[test]
fn a_convolution_has_no_winograd_form_if_its_rounding_could_show() {
    let variants = |operators: &[&str]| {
        let mut model = convolution();
        let mut last = "y";
        for &operator in operators {
            model = model.node(operator, last, operator, &[]);
            last = operator;
        }
        model.output(last).open().tasks[0].variants().len()
    };
    for harmless in [&["Relu"][..], &["Sigmoid", "Softmax"], &["LeakyRelu"], &["IsNaN"]] {
        assert_eq!(variants(harmless), 3, "{harmless:?}");
    }
    for revealing in [&["Sign"][..], &["Floor"], &["Relu", "GlobalMaxPool", "Round"], &["ArgMax"], &["Abs", "Log"]] {
        assert_eq!(variants(revealing), 1, "{revealing:?}");
    }
}
