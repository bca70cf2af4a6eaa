//! Runs a [tape](super::tape) on a GPU.

use super::matrix::Matrix;
use super::tape::{Operation, Recording, Slot};
use crate::cuda::{Cuda, Memory, Result};

const FLOAT: usize = size_of::<f32>();

/// The memory for one step after another.
pub(super) struct Player {
    gpu: Cuda,
    inputs: Memory,
    results: Memory,
    /// Those of the results and then those of the inputs, each at the position of its matrix.
    gradients: Memory,
    /// The floats of all results.
    result_count: usize,
    lists: Memory,
}

/// A matrix as `fs_product` reads it: its address, and the steps to its next row and its next column.
#[derive(Clone, Copy)]
struct View([u64; 3]);

impl View {
    fn of(address: u64, slot: Slot) -> Self {
        Self([address, slot.shape[1] as u64, 1])
    }

    fn transposed(self) -> Self {
        Self([self.0[0], self.0[2], self.0[1]])
    }
}

impl Player {
    pub fn new(gpu: &Cuda) -> Result<Self> {
        let inputs = gpu.memory(0)?;
        let results = gpu.memory(0)?;
        let gradients = gpu.memory(0)?;
        let lists = gpu.memory(0)?;
        Ok(Self { gpu: gpu.clone(), inputs, results, gradients, result_count: 0, lists })
    }

    fn value(&self, slot: Slot) -> u64 {
        let memory = if slot.is_input { &self.inputs } else { &self.results };
        memory.address() + (slot.at * FLOAT) as u64
    }

    fn gradient(&self, slot: Slot) -> u64 {
        let skipped = if slot.is_input { self.result_count } else { 0 };
        self.gradients.address() + ((skipped + slot.at) * FLOAT) as u64
    }

    fn multiply(&self, out: u64, [rows, columns]: [usize; 2], terms: usize, a: View, b: View) -> Result<()> {
        let arguments = [&[out, rows as u64, columns as u64, terms as u64][..], &a.0, &b.0].concat();
        self.gpu.launch_each("fs_product", rows * columns, &arguments)
    }

    fn gather(&self, out: u64, [rows, columns]: [usize; 2], source: u64, lists: usize) -> Result<()> {
        let lists = self.lists.address() + (lists * size_of::<i32>()) as u64;
        self.gpu.launch_each("fs_gather", rows * columns, &[out, rows as u64, columns as u64, source, lists])
    }

    /// Computes every result, and gives the values of `output`.
    pub fn forward(&mut self, recording: &Recording, output: Slot) -> Result<Vec<f32>> {
        self.result_count = recording.results;
        self.inputs.write(&recording.inputs)?;
        self.lists.write(&recording.lists)?;
        self.results.clear(recording.results * FLOAT)?;
        for (result, operation) in &recording.operations {
            let out = self.value(*result);
            let count = result.elements();
            match *operation {
                Operation::Product(a, b) => {
                    let [first, second] = [a, b].map(|slot| View::of(self.value(slot), slot));
                    self.multiply(out, result.shape, a.shape[1], first, second)?;
                }
                Operation::Each(formula, ref operands, constants) => {
                    let [a, b] = [operands[0], operands[operands.len() - 1]].map(|slot| self.value(slot));
                    let [first, second] = constants.map(|constant| f64::from(constant).to_bits());
                    self.gpu.launch_each(
                        "fs_each",
                        count,
                        &[out, count as u64, formula as u64, a, b, first, second],
                    )?;
                }
                Operation::Gather(source, [lists, _]) => self.gather(out, result.shape, self.value(source), lists)?,
            }
        }
        self.results.read(output.at, output.elements())
    }

    /// After [`forward`](Self::forward), the gradient of each of `parameters`, which are the first inputs, given that
    /// of `output`.
    pub fn backward(
        &mut self,
        recording: &Recording,
        (output, slopes): (Slot, &[f32]),
        parameters: &[Slot],
    ) -> Result<Vec<Matrix>> {
        self.gradients.clear((recording.results + recording.inputs.len()) * FLOAT)?;
        self.gradients.write_at(output.at, slopes)?;
        for (result, operation) in recording.operations.iter().rev() {
            self.pass_back(*result, operation)?;
        }
        let all = self.gradients.read(self.result_count, parameters.iter().map(|slot| slot.elements()).sum())?;
        let matrix = |slot: &Slot| Matrix { shape: slot.shape, values: all[slot.at..][..slot.elements()].to_vec() };
        Ok(parameters.iter().map(matrix).collect())
    }

    /// Adds to the gradients of the operands what the gradient of `result` implies.
    fn pass_back(&self, result: Slot, operation: &Operation) -> Result<()> {
        let incoming = self.gradient(result);
        let count = result.elements();
        match *operation {
            Operation::Product(a, b) => {
                let [first, second] = [a, b].map(|slot| View::of(self.value(slot), slot).transposed());
                let incoming = View::of(incoming, result);
                if a.learns {
                    self.multiply(self.gradient(a), a.shape, b.shape[1], incoming, second)?;
                }
                if b.learns {
                    self.multiply(self.gradient(b), b.shape, a.shape[0], first, incoming)?;
                }
            }
            Operation::Each(formula, ref operands, constants) => {
                let [first, second] = constants.map(|constant| f64::from(constant).to_bits());
                for (&own, &other) in operands.iter().zip(operands.iter().rev()).filter(|(own, _)| own.learns) {
                    let out = self.gradient(own);
                    let a = self.value(own);
                    let b = self.value(other);
                    let arguments = [out, count as u64, formula as u64, a, b, first, second, incoming];
                    self.gpu.launch_each("fs_each_slope", count, &arguments)?;
                }
            }
            Operation::Gather(source, [_, reverse]) if source.learns => {
                self.gather(self.gradient(source), source.shape, incoming, reverse)?;
            }
            Operation::Gather(..) => {}
        }
        Ok(())
    }
}
