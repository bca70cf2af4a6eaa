//! RNN, GRU and LSTM. The products with the input are taken for all steps at once, and the rest is repeated.

use foresee_program::{BinaryOp, DType, MAX_ELEMENTS, Size};

use super::Op;
use super::activation::Activation;
use super::arithmetic::combine;
use super::indexing::check_ranges;
use super::matmul::product;
use super::movement::join;
use crate::error::{Lowered, refuse, require};
use crate::ir::{Formula, Graph, Index, Value};
use crate::shapes::{fixed, shape};

/// Whether each direction runs backwards.
const DIRECTIONS: &[(&str, &[bool])] =
    &[("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];

/// What the three operators have in common. Its tensors are time-major, whatever the node's layout.
struct Layer {
    /// `[steps, batch, inputs]`.
    x: Value,
    /// `[directions, gates * width, inputs]`.
    input_weights: Value,
    /// `[directions, gates * width, width]`.
    state_weights: Value,
    /// `[directions, 2 * gates * width]`: the bias of the input's product, and that of the state's.
    bias: Value,
    /// The steps of each sequence, if they differ.
    lengths: Option<Value>,
    /// `[directions, batch, width]` for each state.
    initial: Vec<Value>,
    width: i64,
    directions: &'static [bool],
    /// Those of each direction in turn.
    activations: Vec<Activation>,
    clip: Option<f32>,
    is_batch_major: bool,
}

/// What one step starts from. Each tensor has a row for each sequence.
struct Step<'a> {
    /// The input's products, with their bias.
    input: &'a Value,
    states: &'a [Value],
    /// Whether each sequence has this step.
    is_running: Option<&'a Value>,
}

impl Step<'_> {
    /// The next value of a state, which stays as it is past the end of its sequence.
    fn next(&self, graph: &mut Graph, state: usize, body: impl FnOnce(&[Index]) -> Formula) -> Lowered<Value> {
        let previous = &self.states[state];
        graph.generate("state", &previous.shape, |axes| match self.is_running {
            Some(is_running) => is_running.at(&axes[..1]).select(body(axes), previous.at(axes)),
            None => body(axes),
        })
    }
}

fn zeros(graph: &mut Graph, dtype: DType, shape: &[Size]) -> Lowered<Value> {
    graph.generate("zeros", &[], |_| Formula::number(dtype, 0.0))?.broadcast(shape)
}

/// Element `position` along the first axis, without that axis.
fn part(value: &Value, position: usize) -> Lowered<Value> {
    value.slice(0, position as i64, 1, 1)?.reshape(&value.shape[1..])
}

fn activations(op: &Op, defaults: &[Activation], directions: usize) -> Lowered<Vec<Activation>> {
    let names = op.texts("activations")?;
    // Each function takes the next of these, if it has such a parameter.
    let mut alphas = op.floats("activation_alpha")?.unwrap_or_default().into_iter();
    let mut betas = op.floats("activation_beta")?.unwrap_or_default().into_iter();
    if names.is_empty() {
        return Ok(defaults.repeat(directions));
    }
    // RNN's own default names two, even for one direction.
    let count = defaults.len() * directions;
    require!(names.len() >= count, "there are {} activations, but it needs {count}", names.len());
    let named = |name: &String| Activation::named(name, &mut || Ok(alphas.next()), &mut || Ok(betas.next()));
    names[..count].iter().map(named).collect()
}

impl Layer {
    fn of(op: &mut Op, gates: i64, states: usize, default_activations: &[Activation]) -> Lowered<Self> {
        let is_batch_major = op.flag("layout", false)?;
        let directions = op.choice("direction", DIRECTIONS)?;
        let count = directions.len() as i64;
        let time_major = |value: Value| if is_batch_major { value.permute(&[1, 0, 2]) } else { Ok(value) };

        let x = op.input(0)?;
        let is_sound = x.rank() == 3 && x.elements() > 0 && x.dtype.is_float();
        require!(is_sound, "the input is {} {:?}, but must be floats with 3 axes, none empty", x.dtype, x.shape);
        let x = time_major(x)?;
        let batch = x.shape[1];
        let width = op.int("hidden_size", fixed(op.ranked(2, 3)?.shape[2])?)?;
        require!((1..=MAX_ELEMENTS).contains(&width), "the hidden size {width} is out of range");
        let weights =
            |position: usize, columns: Size| match op.shaped(position, &shape![count, gates * width, columns])? {
                Some(weights) => Ok(weights),
                None => refuse!("input {position} is missing"),
            };
        let input_weights = weights(1, x.shape[2])?;
        let state_weights = weights(2, width.into())?;

        let mut or_zeros = |position: usize, shape: &[Size]| match op.shaped(position, shape)? {
            Some(value) => Ok(value),
            None => zeros(op.graph, x.dtype, shape),
        };
        let bias = or_zeros(3, &shape![count, 2 * gates * width])?;
        let state_shape = if is_batch_major { shape![batch, count, width] } else { shape![count, batch, width] };
        let initial =
            (0..states).map(|state| time_major(or_zeros(5 + state, &state_shape)?)).collect::<Lowered<_>>()?;
        Ok(Self {
            lengths: Self::lengths(op, &x)?,
            activations: activations(op, default_activations, directions.len())?,
            clip: op.optional_float("clip")?,
            x,
            input_weights,
            state_weights,
            bias,
            initial,
            width,
            directions,
            is_batch_major,
        })
    }

    fn lengths(op: &mut Op, x: &Value) -> Lowered<Option<Value>> {
        let steps = x.shape[0];
        let Some(lengths) = op.shaped(4, &x.shape[1..2])? else { return Ok(None) };
        require!(lengths.dtype == DType::I64, "the lengths are {}, but must be integers", lengths.dtype);
        check_ranges(op, &lengths, vec![(0.into(), steps)])?;
        let are_full = op.graph.read(&lengths).is_ok_and(|known| known.scalars().all(|it| steps == it.to_i64()));
        Ok((!are_full).then_some(lengths))
    }

    /// The activation at `position` among those of a direction.
    fn activation(&self, direction: usize, position: usize) -> Activation {
        self.activations[direction * self.activations.len() / self.directions.len() + position]
    }

    fn clipped(&self, x: Formula) -> Formula {
        self.clip.map_or(x.clone(), |limit| x.max(-limit).min(limit))
    }

    /// The element at `axes` of one gate's columns.
    fn gate(&self, gates: &Value, gate: i64, axes: &[Index]) -> Formula {
        gates.broadcast_at(&[axes[0].clone(), axes[1].clone() + gate * self.width])
    }

    /// The biases of the input's product and of the state's.
    fn biases(&self, direction: usize) -> Lowered<[Value; 2]> {
        let both = part(&self.bias, direction)?.reshape(&shape![2, self.bias.shape[1] / 2])?;
        Ok([part(&both, 0)?, part(&both, 1)?])
    }

    fn summed_bias(&self, graph: &mut Graph, direction: usize) -> Lowered<Value> {
        let [of_input, of_state] = self.biases(direction)?;
        combine(graph, BinaryOp::Add, &of_input, &of_state)
    }

    /// The state's weights for some gates as a right operand. They are laid out once, ahead of the steps.
    fn weights_of_gates(&self, graph: &mut Graph, direction: usize, first: i64, count: i64) -> Lowered<Value> {
        let rows = part(&self.state_weights, direction)?.slice(0, first * self.width, count * self.width, 1)?;
        graph.whole(&rows.permute(&[1, 0])?)
    }

    /// Runs one direction, and gives each state at every step. `bias` is added to the input's products.
    fn run(
        &self,
        graph: &mut Graph,
        direction: usize,
        bias: &Value,
        step: impl FnOnce(&mut Graph, &Step) -> Lowered<Vec<Value>>,
    ) -> Lowered<Vec<Value>> {
        let weights = part(&self.input_weights, direction)?.permute(&[1, 0])?;
        let products = product(graph, &self.x, &weights, None)?;
        let mut sequences = vec![combine(graph, BinaryOp::Add, &products, bias)?];
        if let Some(lengths) = &self.lengths {
            let is_running = |axes: &[Index]| Formula::from(&axes[0]).lt(lengths.at(&axes[1..]));
            sequences.push(graph.generate("running", &self.x.shape[..2], is_running)?);
        }
        let initial = self.initial.iter().map(|state| part(state, direction)).collect::<Lowered<Vec<_>>>()?;
        graph.recur(&sequences, &initial, self.directions[direction], |graph, inputs, states| {
            step(graph, &Step { input: &inputs[0], states, is_running: inputs.get(1) })
        })
    }

    /// The operator's outputs, from what `run` gives for each direction.
    fn outputs(&self, op: &mut Op, run: impl Fn(&mut Graph, usize) -> Lowered<Vec<Value>>) -> Lowered<Value> {
        let runs = (0..self.directions.len()).map(|direction| run(op.graph, direction)).collect::<Lowered<Vec<_>>>()?;
        let steps = self.x.shape[0];
        let batch = self.x.shape[1];
        for state in 0..self.initial.len() {
            let last = |(run, &backwards): (&Vec<Value>, &bool)| {
                run[state].slice(0, if backwards { 0.into() } else { steps - 1 }, 1, 1)
            };
            let lasts = runs.iter().zip(self.directions).map(last).collect::<Lowered<Vec<_>>>()?;
            let joined = join(op.graph, &lasts, 0)?;
            // A sequence of no steps ends in zeros, and not in its initial state.
            let ended = self.zero_past_end(op.graph, &joined, |_| 0.into())?;
            op.extra_outputs.push(if self.is_batch_major { ended.permute(&[1, 0, 2])? } else { ended });
        }
        let hidden = runs.iter().map(|run| run[0].reshape(&shape![steps, 1, batch, self.width]));
        let joined = join(op.graph, &hidden.collect::<Lowered<Vec<_>>>()?, 1)?;
        let y = self.zero_past_end(op.graph, &joined, |axes| axes[0].clone())?;
        if self.is_batch_major { y.permute(&[2, 0, 1, 3]) } else { Ok(y) }
    }

    /// `[.., batch, width]` with zeros where the `step` of an element lies past the end of its sequence.
    fn zero_past_end(&self, graph: &mut Graph, x: &Value, step: impl Fn(&[Index]) -> Index) -> Lowered<Value> {
        let Some(lengths) = &self.lengths else { return Ok(x.clone()) };
        let batch = x.rank() - 2;
        graph.generate("ended", &x.shape, |axes| {
            Formula::from(step(axes)).lt(lengths.at(&axes[batch..=batch])).select(x.at(axes), 0.0)
        })
    }
}

/// `state` times `weights`, plus `addend`.
fn product_plus(graph: &mut Graph, state: &Value, weights: &Value, addend: &Value) -> Lowered<Value> {
    let products = product(graph, state, weights, None)?;
    combine(graph, BinaryOp::Add, &products, addend)
}

pub(super) fn rnn(op: &mut Op) -> Lowered<Value> {
    let layer = Layer::of(op, 1, 1, &[Activation::Tanh])?;
    layer.outputs(op, |graph, direction| {
        let bias = layer.summed_bias(graph, direction)?;
        let weights = layer.weights_of_gates(graph, direction, 0, 1)?;
        layer.run(graph, direction, &bias, |graph, step| {
            let sums = product_plus(graph, &step.states[0], &weights, step.input)?;
            let hidden = step.next(graph, 0, |axes| layer.activation(direction, 0).of(layer.clipped(sums.at(axes))))?;
            Ok(vec![hidden])
        })
    })
}

pub(super) fn gru(op: &mut Op) -> Lowered<Value> {
    const UPDATE: i64 = 0;
    const RESET: i64 = 1;
    const CANDIDATE: i64 = 2;
    let layer = Layer::of(op, 3, 1, &[Activation::Sigmoid, Activation::Tanh])?;
    let resets_products = op.flag("linear_before_reset", false)?;
    layer.outputs(op, |graph, direction| {
        let opening = |sum: Formula| layer.activation(direction, 0).of(layer.clipped(sum));
        let blend = |update: Formula, candidate: Formula, previous: Formula| {
            let candidate = layer.activation(direction, 1).of(layer.clipped(candidate));
            (Formula::from(1.0) - &update) * candidate + update * previous
        };
        if resets_products {
            let [input_bias, state_bias] = layer.biases(direction)?;
            let state_bias = graph.whole(&state_bias)?;
            let weights = layer.weights_of_gates(graph, direction, UPDATE, 3)?;
            return layer.run(graph, direction, &input_bias, |graph, step| {
                let sums = product_plus(graph, &step.states[0], &weights, &state_bias)?;
                let hidden = step.next(graph, 0, |axes| {
                    let open = |gate: i64| opening(layer.gate(step.input, gate, axes) + layer.gate(&sums, gate, axes));
                    let reset = open(RESET) * layer.gate(&sums, CANDIDATE, axes);
                    blend(open(UPDATE), layer.gate(step.input, CANDIDATE, axes) + reset, step.states[0].at(axes))
                })?;
                Ok(vec![hidden])
            });
        }
        let bias = layer.summed_bias(graph, direction)?;
        let gate_weights = layer.weights_of_gates(graph, direction, UPDATE, 2)?;
        let candidate_weights = layer.weights_of_gates(graph, direction, CANDIDATE, 1)?;
        layer.run(graph, direction, &bias, |graph, step| {
            let previous = &step.states[0];
            let sums = product_plus(graph, previous, &gate_weights, &step.input.slice(1, 0, 2 * layer.width, 1)?)?;
            let open = |gate: i64, axes: &[Index]| opening(layer.gate(&sums, gate, axes));
            let reset = graph.generate("reset", &previous.shape, |axes| open(RESET, axes) * previous.at(axes))?;
            let products = product(graph, &reset, &candidate_weights, None)?;
            let hidden = step.next(graph, 0, |axes| {
                let candidate = products.at(axes) + layer.gate(step.input, CANDIDATE, axes);
                blend(open(UPDATE, axes), candidate, previous.at(axes))
            })?;
            Ok(vec![hidden])
        })
    })
}

pub(super) fn lstm(op: &mut Op) -> Lowered<Value> {
    // The peepholes are in this order too.
    const INPUT: i64 = 0;
    const OUTPUT: i64 = 1;
    const FORGET: i64 = 2;
    const CANDIDATE: i64 = 3;
    let layer = Layer::of(op, 4, 2, &[Activation::Sigmoid, Activation::Tanh, Activation::Tanh])?;
    let forgets_what_it_replaces = op.flag("input_forget", false)?;
    let peepholes = op.shaped(7, &shape![layer.directions.len() as i64, 3 * layer.width])?;
    layer.outputs(op, |graph, direction| {
        let bias = layer.summed_bias(graph, direction)?;
        let weights = layer.weights_of_gates(graph, direction, INPUT, 4)?;
        let peepholes = peepholes.as_ref().map(|all| graph.whole(&part(all, direction)?)).transpose()?;
        layer.run(graph, direction, &bias, |graph, step| {
            let sums = product_plus(graph, &step.states[0], &weights, step.input)?;
            let open = |gate: i64, cell: &Value, axes: &[Index]| {
                let mut sum = layer.gate(&sums, gate, axes);
                if let Some(peepholes) = &peepholes {
                    sum = sum + layer.gate(peepholes, gate, axes) * cell.at(axes);
                }
                layer.activation(direction, 0).of(layer.clipped(sum))
            };
            let previous = &step.states[1];
            let cell = step.next(graph, 1, |axes| {
                let input = open(INPUT, previous, axes);
                let forget =
                    if forgets_what_it_replaces { Formula::from(1.0) - &input } else { open(FORGET, previous, axes) };
                let candidate = layer.activation(direction, 1).of(layer.clipped(layer.gate(&sums, CANDIDATE, axes)));
                forget * previous.at(axes) + input * candidate
            })?;
            let hidden = step
                .next(graph, 0, |axes| open(OUTPUT, &cell, axes) * layer.activation(direction, 2).of(cell.at(axes)))?;
            Ok(vec![hidden, cell])
        })
    })
}
