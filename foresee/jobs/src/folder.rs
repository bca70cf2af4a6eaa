//! The output folder of `tune`: who may write to it, and what may be replaced there.

use crate::builds::{Builds, UNFINISHED, build_files};
use crate::error::{At, Error};
use crate::marker::{MARKER, MODEL, OutputMarker, RECORDS};
use crate::ownership::{check_json, foreign};
use crate::{TuneOptions, journal, manifest};
use foresee_codegen::symbol_prefix;
use foresee_dataset::{DatasetWriter, LockedFolder, PENDING, is_taken};
use foresee_graph::Network;
use foresee_models::Bundle;
use serde::Serialize;
use std::fs;
use std::path::{Path, PathBuf};

pub(crate) const MANIFEST: &str = "manifest.json";

/// An output folder that no other process may write to.
pub(crate) struct Folder {
    locked: LockedFolder,
    /// Whether what it holds is to be replaced, however good it is.
    overwrite: bool,
}

/// The folder of the build in use. A copy of an output folder may have lost its links, and then is that folder.
pub(crate) fn current_build(root: &Path) -> Result<PathBuf, Error> {
    if let Some(build) = fs::canonicalize(root.join(MANIFEST)).ok().as_deref().and_then(Path::parent) {
        return Ok(build.into());
    }
    let cause = match OutputMarker::read(root)? {
        Some(marker) if marker.members.is_empty() => {
            "holds no library yet; run `foresee tune` again to build one".into()
        }
        Some(marker) => format!("holds several networks; name one of its folders: {}", marker.members.join(", ")),
        None => format!("not an output folder of `foresee tune`: it has no {MANIFEST}"),
    };
    Err(Error::file(root, cause))
}

/// Fails unless the folder `root` is empty, is for `networks`, or may be overwritten.
fn check_marker(root: &Path, networks: &[Network], overwrite: bool) -> Result<(), Error> {
    if !is_taken(root) {
        return Ok(());
    }
    let names = names_in(root)?;
    if overwrite {
        check_json(&root.join(MARKER), &["network", "fingerprint"])?;
    } else if let Some(held) = OutputMarker::read(root)? {
        if !held.is_for(root, networks) {
            let cause = format!(
                "holds another network, or other sizes ({:?}); pass --overwrite to replace it and its records",
                held.network
            );
            return Err(Error::file(root, cause));
        }
    } else if let Some(name) = names.into_iter().find(|name| name != PENDING && name != UNFINISHED) {
        let cause = format!(
            "holds files that are not from `foresee tune`, such as {name:?}; pass --overwrite to use it anyway"
        );
        return Err(Error::file(root, cause));
    }
    Ok(())
}

impl Folder {
    /// Fails if tuning `networks` into `root` would be refused at any point for what the folder holds. It changes
    /// nothing, so a refusal costs neither a search nor an earlier result.
    pub fn check(root: &Path, networks: &[Network], options: &TuneOptions) -> Result<(), Error> {
        let marker = OutputMarker::new(networks);
        check_marker(root, networks, options.overwrite)?;
        for (position, network) in networks.iter().enumerate() {
            let folder = marker.members.get(position).map_or(root.into(), |member| root.join(member));
            check_marker(&folder, std::slice::from_ref(network), options.overwrite)?;
            let prefix = symbol_prefix(options.name.as_ref().unwrap_or(&network.name));
            Builds { root: &folder }.check(&build_files(&prefix, options.target.api, 0))?;
        }
        // The marker is written first, so a dataset or a bundle without one was put there by the user.
        let mut held = [RECORDS, MODEL].into_iter().map(|name| root.join(name));
        if let Some(path) = held.find(|path| is_taken(&path.join(MANIFEST)) && !is_taken(&root.join(MARKER))) {
            return Err(foreign(&path));
        }
        DatasetWriter::check_folder(root.join(RECORDS), options.overwrite)?;
        Bundle::check_manifest(root.join(MODEL))?;
        journal::check(root)
    }

    fn lock(root: &Path, overwrite: bool) -> Result<Self, Error> {
        let in_use = || Error::file(root, "in use: another process is writing to this folder");
        Ok(Self { locked: LockedFolder::lock(root).at(root)?.ok_or_else(in_use)?, overwrite })
    }

    /// Removes the library of a network that is no longer tuned here, and its folder unless that holds other files.
    fn vacate(root: &Path) -> Result<(), Error> {
        if !matches!(OutputMarker::read(root), Ok(Some(_))) {
            return Ok(());
        }
        let folder = Self::lock(root, true)?;
        folder.sweep()?;
        folder.builds().restore_links()?;
        folder.builds().remove_in_use()?;
        fs::remove_file(root.join(MARKER)).at(&root.join(MARKER))?;
        // This fails, and so keeps the folder, if it holds something of the user's.
        let _ = fs::remove_dir(root);
        Ok(())
    }

    /// Locks the folder `root`, and marks it as that of `networks`.
    pub fn open(root: &Path, networks: &[Network], overwrite: bool) -> Result<Self, Error> {
        let folder = Self::lock(root, overwrite)?;
        let marker = OutputMarker::new(networks);
        check_marker(root, networks, overwrite)?;
        folder.sweep()?;
        folder.builds().restore_links()?;
        // A library of the same networks serves its readers until the new one takes its place.
        if overwrite && check_marker(root, networks, false).is_err() {
            folder.builds().remove_in_use()?;
            let held = OutputMarker::read(root).ok().flatten().into_iter().flat_map(|held| held.members);
            held.filter(|member| !marker.members.contains(member)).try_for_each(|it| Self::vacate(&root.join(it)))?;
        }
        folder.put(MARKER, &marker)?;
        Ok(folder)
    }

    /// The folder for each one's library if this is the folder of several `networks`, and else none.
    pub fn open_members(&self, networks: &[Network]) -> Result<Vec<Self>, Error> {
        let members = OutputMarker::new(networks).members.into_iter().zip(networks.chunks(1));
        members.map(|(member, network)| Self::open(&self.root().join(member), network, self.overwrite)).collect()
    }

    pub fn root(&self) -> &Path {
        self.locked.root()
    }

    pub fn records(&self) -> PathBuf {
        self.root().join(RECORDS)
    }

    pub fn model(&self) -> PathBuf {
        self.root().join(MODEL)
    }

    /// Whether the build in use may stay if it is faster than a new one.
    pub fn keeps_faster_build(&self) -> bool {
        !self.overwrite
    }

    fn builds(&self) -> Builds<'_> {
        Builds { root: self.root() }
    }

    /// Replaces the JSON file called `name` in one step.
    pub fn put(&self, name: &str, content: &impl Serialize) -> Result<(), Error> {
        let path = self.root().join(name);
        self.locked.put(&path, &manifest::pretty(content).at(&path)?).at(&path)
    }

    /// An empty folder for the next build.
    pub fn new_build(&self) -> Result<PathBuf, Error> {
        self.builds().start()
    }

    /// Makes `build` the one in use.
    pub fn publish(&self, build: &Path) -> Result<(), Error> {
        self.builds().publish(build)
    }

    /// Removes what was started and not finished, by this process or by one that died.
    pub fn sweep(&self) -> Result<(), Error> {
        self.locked.remove_pending().at(&self.root().join(PENDING))?;
        self.builds().discard_unfinished()
    }
}

pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>, Error> {
    foresee_dataset::names_in(folder).at(folder)
}
