//! A bundle as a folder.
//!
//! Files of models are named after their content. A save therefore never touches a file that the old manifest
//! needs, and replacing the manifest switches from the old bundle to the new in one step.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use foresee_dataset::{LockedFolder, PENDING};

use crate::Bundle;
use crate::error::{ModelError, Result};
use crate::format::{MANIFEST, is_manifest, is_model_file, is_name_of};

impl Bundle {
    /// Reads the bundle in the folder `path`. It takes no lock, and may be called while the bundle is being replaced.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let root = path.as_ref();
        if !root.exists() {
            return Err(ModelError::NotABundle { path: root.into(), reason: "there is no such folder" });
        }
        load_with(root, &|name| fs::read(root.join(name)))
    }

    /// Fails if [`save`](Self::save) would refuse what is at `path`, which is worth knowing before a long training.
    pub fn check_folder(path: impl AsRef<Path>) -> Result<()> {
        let root = path.as_ref();
        Self::check_manifest(root)?;
        foresee_dataset::check_writable(root).map_err(ModelError::io("write to the folder", root))?;
        let names = names_in(root)?;
        // Files of models without a manifest are what a crash leaves of a first save.
        match names.iter().find(|name| *name != PENDING && !is_model_file(name)) {
            Some(name) if !names.contains(MANIFEST) => {
                Err(ModelError::Foreign { path: root.into(), name: name.clone() })
            }
            _ => Ok(()),
        }
    }

    /// Fails if [`save_among_others`](Self::save_among_others) would refuse what is at `path`: a manifest that is not a
    /// bundle's, or something that is not a folder.
    pub fn check_manifest(path: impl AsRef<Path>) -> Result<()> {
        let root = path.as_ref();
        if names_in(root)?.contains(MANIFEST) && !is_manifest(&fs::read(root.join(MANIFEST)).unwrap_or_default()) {
            return Err(ModelError::Foreign { path: root.into(), name: MANIFEST.into() });
        }
        Ok(())
    }

    /// Writes the bundle, online trees included, to the folder `path`. An older bundle there is replaced in one step,
    /// and other files beside it stay. A folder that holds other files and no bundle is refused.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Self::check_folder(&path)?;
        self.save_among_others(path)
    }

    /// Like [`save`](Self::save), for a folder that is known to be meant for a bundle, whatever else it holds.
    pub fn save_among_others(&self, path: impl AsRef<Path>) -> Result<()> {
        let root = path.as_ref();
        let folder = LockedFolder::lock(root).map_err(ModelError::io("write to the folder", root))?;
        let folder = folder.ok_or_else(|| ModelError::Locked { path: root.into() })?;
        let put = |name: &str, content: &[u8]| {
            let path = root.join(name);
            folder.put(&path, content).map_err(ModelError::io("write", &path))
        };
        Self::check_manifest(root)?;
        let mut stale = own_model_files(root)?;
        let (manifest, files) = self.to_files().map_err(ModelError::io("write", root))?;
        for (name, content) in files {
            put(&name, &content)?;
            stale.remove(&name);
        }
        // The new names must be on the disk before the manifest, and the manifest before the old files go.
        folder.sync().map_err(ModelError::io("sync", root))?;
        put(MANIFEST, &manifest)?;
        folder.sync().map_err(ModelError::io("sync", root))?;
        let remove =
            |name: &String| fs::remove_file(root.join(name)).map_err(ModelError::io("remove", &root.join(name)));
        stale.iter().try_for_each(remove)
    }
}

/// A save removes old files only after it has replaced the manifest, so a failure during which that stayed is real.
fn load_with(root: &Path, read: &dyn Fn(&str) -> io::Result<Vec<u8>>) -> Result<Bundle> {
    let path = root.join(MANIFEST);
    loop {
        // While the file is open, no later manifest can be given its inode's number.
        let manifest = File::open(&path);
        let loaded = Bundle::from_files(root, read);
        let before = manifest.as_ref().ok().and_then(|file| file.metadata().ok());
        let is_replaced = before.zip(path.metadata().ok()).is_some_and(|(before, now)| before.ino() != now.ino());
        if loaded.is_ok() || !is_replaced {
            return loaded;
        }
    }
}

/// The names in the folder `root`, or none if it is absent.
fn names_in(root: &Path) -> Result<BTreeSet<String>> {
    if !root.exists() {
        return Ok(BTreeSet::new());
    }
    Ok(foresee_dataset::names_in(root).map_err(ModelError::io("list", root))?.into_iter().collect())
}

/// The files of models that saves have written: those that the manifest names, and those named after their content.
fn own_model_files(root: &Path) -> Result<BTreeSet<String>> {
    let manifest = fs::read_to_string(root.join(MANIFEST)).unwrap_or_default();
    let has_checksum = |name: &str| fs::read(root.join(name)).is_ok_and(|content| is_name_of(name, &content));
    let mut names = names_in(root)?;
    names.retain(|name| is_model_file(name) && (manifest.contains(name) || has_checksum(name)));
    Ok(names)
}

#[cfg(test)]
mod tests {
    use foresee_program::FamilyRule;
    use foresee_program::{Isa, Machine};

    use super::*;

    #[test]
    fn a_reader_whose_bundle_is_replaced_reads_the_new_one() {
        let folder = tempfile::tempdir().unwrap();
        let blank = Bundle::scratch(FamilyRule::CoreOp, &Machine::generic(Isa::Avx2, 1));
        let [old, new] = [1, 2].map(|byte| Bundle { validation_sample: Some(vec![byte]), ..blank.clone() });
        old.save(folder.path()).unwrap();
        let replacement = std::cell::Cell::new(Some(&new));
        let read = |name: &str| {
            let content = fs::read(folder.path().join(name));
            replacement.take().into_iter().for_each(|new| new.save(folder.path()).unwrap());
            content
        };
        assert_eq!(load_with(folder.path(), &read).unwrap(), new);
    }
}
