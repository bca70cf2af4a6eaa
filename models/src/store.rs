//! A bundle as a folder.
//!
//! Files of models are named after their content. A save therefore never touches a file that the old manifest
//! needs, and replacing the manifest switches from the old bundle to the new in one step.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;

use crate::Bundle;
use crate::error::{ModelError, Result};
use crate::format::{self, MANIFEST, is_model_file};

const PENDING: &str = ".pending";

fn read(root: &Path, name: &str) -> io::Result<Vec<u8>> {
    fs::read(root.join(name))
}

impl Bundle {
    /// Reads the bundle in the folder `path`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let root = path.as_ref();
        if !root.exists() {
            return Err(ModelError::NotABundle { path: root.into(), reason: "there is no such folder" });
        }
        Self::from_files(root, &|name| read(root, name))
    }

    /// Fails if [`save`](Self::save) would refuse what is at `path`, which is worth knowing before a long training.
    pub fn check_folder(path: impl AsRef<Path>) -> Result<()> {
        if path.as_ref().exists() { own_model_files(path.as_ref()).map(drop) } else { Ok(()) }
    }

    /// Writes the bundle, online trees included, to the folder `path`. An older bundle there is replaced in one step,
    /// and a folder that holds anything else is refused.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let root = path.as_ref();
        fs::create_dir_all(root).map_err(ModelError::io("create the folder", root))?;
        let folder = File::open(root).map_err(ModelError::io("open", root))?;
        folder.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => ModelError::Locked { path: root.into() },
            TryLockError::Error(error) => ModelError::io("lock", root)(error),
        })?;
        let saved = self.replace(root, &folder);
        // A child that is being spawned shares the handle for a moment, so closing it may not free the lock.
        let _ = folder.unlock();
        saved
    }

    fn replace(&self, root: &Path, folder: &File) -> Result<()> {
        let mut stale = own_model_files(root)?;
        let (manifest, files) = self.to_files().map_err(ModelError::io("write", root))?;
        for (name, content) in files {
            put(root, &name, &content)?;
            stale.remove(&name);
        }
        // The new names must be on the disk before the manifest, and the manifest before the old files go.
        folder.sync_all().map_err(ModelError::io("sync", root))?;
        put(root, MANIFEST, &manifest)?;
        folder.sync_all().map_err(ModelError::io("sync", root))?;
        let remove =
            |name: &String| fs::remove_file(root.join(name)).map_err(ModelError::io("remove", &root.join(name)));
        stale.iter().try_for_each(remove)
    }
}

/// The files of models in a folder that holds nothing but a bundle, whole or damaged.
fn own_model_files(root: &Path) -> Result<BTreeSet<String>> {
    let list = || fs::read_dir(root)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect();
    let names: io::Result<BTreeSet<String>> = list();
    let (models, others): (BTreeSet<_>, BTreeSet<_>) =
        names.map_err(ModelError::io("list", root))?.into_iter().partition(|name| is_model_file(name));
    let manifest_is_ours = || match format::read_manifest(root, &|name| read(root, name)) {
        Err(ModelError::NotABundle { .. }) => false,
        Err(ModelError::Corrupt { .. } | ModelError::Io { .. }) => !models.is_empty(),
        _ => true,
    };
    match others.into_iter().find(|name| name != PENDING && !(name == MANIFEST && manifest_is_ours())) {
        Some(name) => Err(ModelError::Foreign { path: root.into(), name }),
        None => Ok(models),
    }
}

fn put(root: &Path, name: &str, content: &[u8]) -> Result<()> {
    replace_file(&root.join(PENDING), &root.join(name), content).map_err(ModelError::io("write", &root.join(name)))
}

/// Writes `pending`, and renames it to `path` once it is on the disk.
pub(crate) fn replace_file(pending: &Path, path: &Path, content: &[u8]) -> io::Result<()> {
    let write = || {
        let mut file = File::create(pending)?;
        file.write_all(content)?;
        file.sync_data()?;
        fs::rename(pending, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(pending)))
}
