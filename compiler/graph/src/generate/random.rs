//! Random choices that never change. They use integers and one specified hash, as `rand`'s distributions may differ
//! between its versions, and logarithms between machines.

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(super) struct Random {
    seed: u64,
    draws: u64,
}

impl Random {
    pub fn new(number: u64) -> Random {
        // Hashed, so that neighbouring numbers share no draws.
        Random { seed: xxh3_64_with_seed(&number.to_le_bytes(), 0), draws: 0 }
    }

    /// From `low` to `high`, both included.
    pub fn uniform(&mut self, low: i64, high: i64) -> i64 {
        self.draws += 1;
        let bits = xxh3_64_with_seed(&self.draws.to_le_bytes(), self.seed);
        low + (bits % (high - low + 1) as u64) as i64
    }

    /// From `low` to `high`, both included and positive, with a chance in inverse proportion to the value.
    pub fn log_uniform(&mut self, low: i64, high: i64) -> i64 {
        loop {
            let octave = 1 << self.uniform(low.ilog2().into(), high.ilog2().into());
            let value = self.uniform(octave, 2 * octave - 1);
            // Keeping it with the chance octave / value gives the slope within the octave.
            if (low..=high).contains(&value) && self.uniform(1, value) <= octave {
                return value;
            }
        }
    }

    /// True this many times in a hundred.
    pub fn percent(&mut self, chance: i64) -> bool {
        self.uniform(1, 100) <= chance
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.uniform(0, choices.len() as i64 - 1) as usize]
    }

    /// One of `choices`, in proportion to the weight beside it.
    pub fn weighted<T: Copy>(&mut self, choices: &[(T, i64)]) -> T {
        let mut left = self.uniform(1, choices.iter().map(|choice| choice.1).sum());
        let mut position = 0;
        while left > choices[position].1 {
            left -= choices[position].1;
            position += 1;
        }
        choices[position].0
    }
}
