//! Packing retrained weights for a library that has been built.

use crate::CommandFiles;
use crate::error::{At, Error};
use crate::manifest::{Manifest, Member};
use crate::ownership::foreign;
use crate::tuned::intact_build;
use foresee_codegen::{Ports, Regions, WEIGHTS_HEADER_BYTES, have_one_layout, write_weights};
use foresee_dataset::{check_writable, replace_file};
use foresee_graph::Network;
use foresee_measure::Scratch;
use foresee_program::Task;
use foresee_space::Space;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

fn members(manifest: Manifest) -> Vec<Member> {
    let everywhere = manifest.schedules.into_iter().map(|(key, schedule)| (key, Regions::from(schedule)));
    let only = Member { machine: manifest.function.machine, regions: everywhere.chain(manifest.regions).collect() };
    if manifest.members.is_empty() { vec![only] } else { manifest.members }
}

/// Writes the weights of `network` at `path`, as the library in the output folder `out` takes them. Nothing is tuned or
/// compiled, so the network must differ from the library's in its weights alone. It gives the file's size.
pub fn repack(out: &Path, network: &Network, path: &Path) -> Result<u64, Error> {
    let (build, manifest) = intact_build(out)?;
    CommandFiles::default().reads(out).writes_file(path).check()?;
    check_writable(std::path::absolute(path).at(path)?.parent().unwrap_or(path)).at(path)?;
    // The model and its external data are among the files that this must not replace.
    let mut start = [0; 8];
    if File::open(path)
        .is_ok_and(|file| file.read_at(&mut start, 0).is_ok_and(|read| read > 0) && start != *b"FSWEIGHT")
    {
        return Err(foreign(path));
    }
    let refused = |cause: &str| {
        Error::file(
            out,
            format!("{cause}; tune {} into a folder of its own, with --experience and --trials 0", network.name),
        )
    };
    let ports = &manifest.function.ports;
    if *ports != Ports::of(network) {
        let ranges =
            ports.ranges.iter().flat_map(|it| &it.dimensions).map(|it| format!("{}={}..{}", it.name, it.min, it.max));
        let inputs = ports.inputs.iter().map(|port| format!("{:?} of {:?}", port.name, port.shape));
        let built = Vec::from_iter(inputs.chain(ranges)).join(", ");
        return Err(Error::file(
            out,
            format!("its ports differ; pass the --dim and --const of its tuning, which gave {built}"),
        ));
    }
    if manifest.function.fingerprint != Some(network.fingerprint()) {
        return Err(refused("its network has other operators, sizes or small constants, which are part of the code"));
    }
    let own_path = build.join(format!("{}.weights", manifest.function.prefix));
    let own = File::open(&own_path).at(&own_path)?;
    let scratch = Scratch::new()?;
    let part = scratch.path().join("weights");
    let mut packed = Vec::new();
    for Member { machine, regions } in members(manifest) {
        let regions = network.tasks.iter().map(|task| regions.get(&task.key()).cloned()).collect::<Option<Vec<_>>>();
        let regions = regions.ok_or_else(|| refused("its manifest lacks a task"))?;
        let default = |task: &Task| Space::new(task, &machine).default_schedule().clone();
        write_weights(network, &regions, &default, &machine, &part)?;
        let mut header = [0; WEIGHTS_HEADER_BYTES];
        own.read_exact_at(&mut header, packed.len() as u64).at(&own_path)?;
        let content = std::fs::read(&part).at(&part)?;
        if !content.first_chunk().is_some_and(|new| have_one_layout(new, &header)) {
            return Err(refused(
                "another version built it, or its kernels or shared tensors depend on values that have changed",
            ));
        }
        packed.extend(content);
    }
    replace_file(path, &packed).at(path).map(|()| packed.len() as u64)
}
