//! Fits the rates of the GPU estimate to one machine's records, and prints them for `featurize/src/gpu/rates.rs`.
//!
//! `cargo run --release -p foresee-tenset --example fit_gpu_rates -- DATASET MACHINE`, where `MACHINE` is its name.

use foresee_dataset::{Dataset, Record};
use foresee_featurize::{GpuProgram, GpuRates};
use foresee_program::lower_for;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::error::Error;

/// The pairs that are drawn for each record.
const PAIRS: usize = 8;
/// Estimates whose logarithms differ by this much are taken to be rather sure of their order. A wide margin gives a
/// smooth loss to start with. Most of a search's programs are within a few percent of each other, so it then narrows.
const MARGINS: [f64; 3] = [0.15, 0.05, 0.015];
/// Beside the order of pairs, the weights of the estimate's distance from the measured time, and of the rates' from
/// their guesses. The second keeps what one GPU cannot show near what is commonly known.
const ABSOLUTE: f64 = 0.05;
const PRIOR: f64 = 0.001;
/// Each rate is tried times and over each of these in turn, until none gains.
const STEPS: [f64; 4] = [2.0, 1.4, 1.15, 1.05];

type Rates = BTreeMap<String, f64>;

/// The programs of one task, the fastest first.
struct Timed {
    programs: Vec<(GpuProgram, f64)>,
    pairs: Vec<[usize; 2]>,
}

impl Timed {
    fn new(mut programs: Vec<(GpuProgram, f64)>) -> Self {
        programs.sort_by(|a, b| a.1.total_cmp(&b.1));
        let mut rng = Pcg64Mcg::seed_from_u64(0);
        let pairs = (0..PAIRS * programs.len()).map(|_| [(); 2].map(|()| rng.random_range(0..programs.len())));
        let pairs = pairs.filter(|[a, b]| a != b).map(|[a, b]| [a.min(b), a.max(b)]).collect();
        Self { programs, pairs }
    }

    fn loss(&self, rates: &GpuRates, margin: f64) -> f64 {
        let estimates: Vec<f64> = self.programs.iter().map(|(program, _)| program.seconds(rates).ln()).collect();
        let wrong = |&[fast, slow]: &[usize; 2]| 1.0 / (1.0 + ((estimates[slow] - estimates[fast]) / margin).exp());
        let distances = estimates.iter().zip(&self.programs).map(|(estimate, timed)| (estimate - timed.1.ln()).abs());
        self.pairs.iter().map(wrong).sum::<f64>() / self.pairs.len() as f64
            + ABSOLUTE * distances.sum::<f64>() / estimates.len() as f64
    }

    /// A task with many records counts for more, but not in proportion.
    fn weight(&self) -> f64 {
        (self.programs.len() as f64).sqrt()
    }
}

fn loss(tasks: &[Timed], rates: &Rates, guessed: &Rates, margin: f64) -> serde_json::Result<f64> {
    let typed: GpuRates = serde_json::from_value(serde_json::to_value(rates)?)?;
    let losses: Vec<f64> = tasks.par_iter().map(|task| task.weight() * task.loss(&typed, margin)).collect();
    let strayed: f64 = rates.iter().map(|(name, rate)| (rate / guessed[name]).ln().powi(2)).sum();
    Ok(losses.iter().sum::<f64>() / tasks.iter().map(Timed::weight).sum::<f64>() + PRIOR * strayed)
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, path, name] = &Vec::from_iter(std::env::args())[..] else { return Err("expected DATASET MACHINE".into()) };
    let dataset = Dataset::open(path)?;
    let machine = dataset.machines().iter().find(|machine| machine.cpu == *name).ok_or("there is no such machine")?;
    let key = machine.key();
    let mut tasks = Vec::new();
    for task in dataset.tasks() {
        let timed = |record: &Record| {
            let nest = lower_for(task, &record.schedule, machine).ok()?;
            Some((GpuProgram::of(&nest, machine)?, record.seconds()?))
        };
        let own = dataset.records_of(task.key()).filter(|record| record.machine == key);
        tasks.push(Timed::new(own.filter_map(timed).collect()));
    }
    tasks.retain(|task| !task.pairs.is_empty());

    let guessed: Rates = serde_json::from_value(serde_json::to_value(GpuRates::GUESSED)?)?;
    let mut rates = guessed.clone();
    for (margin, step) in MARGINS.into_iter().flat_map(|margin| STEPS.map(|step| (margin, step))) {
        let mut least = loss(&tasks, &rates, &guessed, margin)?;
        let mut before = f64::INFINITY;
        while least < before - 1e-5 {
            before = least;
            for (name, factor) in guessed.keys().flat_map(|name| [(name, step), (name, 1.0 / step)]) {
                let mut tried = rates.clone();
                tried.insert(name.clone(), rates[name] * factor);
                let own = loss(&tasks, &tried, &guessed, margin)?;
                if own < least {
                    rates = tried;
                    least = own;
                }
            }
        }
        eprintln!("a margin of {margin} and steps of {step}: a loss of {least:.4} over {} tasks", tasks.len());
    }
    rates.iter().for_each(|(name, rate)| println!("{name}: {rate:.3},"));
    Ok(())
}
