//! The weights file: every constant, transformed and packed for the kernel that reads it.

use crate::phase::ALIGNMENT;
use crate::sequence::{Operand, Sequence, Source};
use crate::{CodegenError, Kernel};
use foresee_graph::{Network, TensorId};
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

const MAGIC: u64 = u64::from_le_bytes(*b"FSWEIGHT");
const VERSION: u64 = 1;

/// The bytes of a weights file's header.
pub const WEIGHTS_HEADER_BYTES: usize = 64;

/// Whether one library takes the weights files that start with these headers: only their checksums differ.
pub fn have_one_layout(a: &[u8; WEIGHTS_HEADER_BYTES], b: &[u8; WEIGHTS_HEADER_BYTES]) -> bool {
    a[..24] == b[..24] && a[32..] == b[32..]
}

/// What was written.
pub(crate) struct Weights {
    /// Magic, version, payload bytes, checksum, a hash of the layout, and three zeros. The library accepts a file that
    /// starts so, with any checksum that fits its content.
    pub header: [u64; 8],
    /// A hash of the constants as the network holds them, which no schedule changes.
    pub content: u64,
    /// Where in the payload each invocation's constant inputs lie, by invocation and input.
    pub offsets: HashMap<(usize, usize), usize>,
}

/// Holds one constant in memory at a time.
pub(crate) fn write(
    network: &Network,
    sequence: &Sequence<'_>,
    kernels: &[Vec<Kernel>],
    path: &Path,
) -> Result<Weights, CodegenError> {
    let failed = |source| CodegenError::Write { path: path.to_owned(), source };
    let mut file = File::create(path).map_err(failed)?;
    file.write_all(&[0; WEIGHTS_HEADER_BYTES]).map_err(failed)?;
    let mut size = 0;
    let mut sum = 0u64;
    let mut checksum = 0u64;
    let mut offsets = HashMap::new();
    let mut contents = BTreeMap::new();
    let mut written: HashMap<(TensorId, Option<(usize, usize)>), usize> = HashMap::new();
    let mut by_content = HashMap::new();
    for (number, call) in sequence.invocations.iter().enumerate() {
        for (input, &operand) in call.operands.iter().enumerate() {
            let Operand::Tensor(tensor) = operand else { continue };
            let Some(constant) = &network.tensors[tensor.0].constant else { continue };
            let rearranging = match &sequence.sources[call.kernel] {
                Source::Task(_, programs) if programs[0].rearranges(input) => Some(&programs[0]),
                _ => None,
            };
            let form = rearranging.map(|_| (call.kernel, input));
            if let Some(&offset) = written.get(&(tensor, form)) {
                offsets.insert((number, input), offset);
                continue;
            }
            let plain = constant.load()?;
            contents.insert(tensor.0, xxh3_64(plain.bytes()));
            // Each pass of an unrolled loop lays its weights out anew.
            // Tensors of one value, such as biases before training, keep their own places for the weights that follow.
            let is_flat = plain.bytes().chunks(plain.dtype().bytes()).all(|it| plain.bytes().starts_with(it));
            let offset =
                if is_flat { size } else { *by_content.entry((xxh3_128(plain.bytes()), form)).or_insert(size) };
            written.insert((tensor, form), offset);
            offsets.insert((number, input), offset);
            if offset < size {
                continue;
            }
            let mut bytes = match rearranging {
                Some(kernel) => kernel.argument(input, plain),
                None => plain.bytes().to_vec(),
            };
            bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
            for word in bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)) {
                sum = sum.wrapping_add(word ^ (word >> 32));
                checksum = checksum.wrapping_add(sum);
            }
            file.write_all(&bytes).map_err(failed)?;
            size += bytes.len();
        }
    }
    let phases = Vec::from_iter(kernels.iter().flatten().flat_map(|kernel| &kernel.phases).map(|phase| &phase.name));
    let layout =
        xxh3_64(format!("{} {phases:?} {:?}", network.fingerprint(), BTreeMap::from_iter(&offsets)).as_bytes());
    let header = [MAGIC, VERSION, size as u64, checksum ^ sum << 1, layout, 0, 0, 0];
    file.rewind().and_then(|()| file.write_all(bytemuck::cast_slice(&header))).map_err(failed)?;
    let content = xxh3_64(bytemuck::cast_slice(&contents.into_values().collect::<Vec<u64>>()));
    Ok(Weights { header, content, offsets })
}
