//! A locked dataset folder, changed only in ways that survive a crash.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::files::{LockedFolder, PENDING, is_taken, names_in};
use crate::manifest::{MANIFEST, Manifest, Part, Table};

/// A part that is ready to be written.
pub(crate) struct NewPart {
    pub table: Table,
    pub rows: usize,
    pub content: Vec<u8>,
}

#[derive(Debug)]
pub(crate) struct Folder {
    locked: LockedFolder,
    manifest: Manifest,
    /// While a replacement is drafted, the parts that the manifest on the disk still lists.
    replaced: Option<Vec<Part>>,
}

impl Folder {
    pub fn open(root: &Path, overwrite: bool) -> Result<Self> {
        let mut folder = Self::lock(root, overwrite)?;
        if overwrite {
            let old = folder.manifest.parts.clone();
            folder.commit(Vec::new(), &old)?;
        }
        Ok(folder)
    }

    /// Starts an empty dataset that readers see only after [`publish`](Self::publish). Until then they see the old one.
    pub fn draft(root: &Path, overwrite: bool) -> Result<Self> {
        let mut folder = Self::lock(root, overwrite)?;
        folder.replaced = Some(std::mem::take(&mut folder.manifest.parts));
        Ok(folder)
    }

    /// The dataset at `root`, which is a new one if none can be read there.
    fn lock(root: &Path, overwrite: bool) -> Result<Self> {
        let locked = LockedFolder::lock(root).map_err(Error::io("write to the folder", root))?;
        let locked = locked.ok_or_else(|| Error::Locked { path: root.into() })?;
        Self::check(root, overwrite)?;
        // Overwriting is also the way out of a manifest that cannot be read.
        let held = if overwrite { Manifest::read(root).ok().flatten() } else { Manifest::read(root)? };
        let is_new = held.is_none();
        let mut folder = Self { locked, manifest: held.unwrap_or_else(Manifest::empty), replaced: None };
        if is_new {
            folder.commit(Vec::new(), &[])?;
        }
        Ok(folder)
    }

    /// Puts a draft in the old dataset's place.
    pub fn publish(&mut self) -> Result<()> {
        let Some(replaced) = self.replaced.take() else { return Ok(()) };
        let drafted = self.manifest.successor();
        self.manifest.parts.clone_from(&replaced);
        self.put_in_use(drafted, &replaced)
    }

    /// Fails if `root` holds files that forbid writing a dataset there. It changes nothing.
    pub fn check(root: &Path, overwrite: bool) -> Result<()> {
        if !is_taken(root) {
            return Ok(());
        }
        let names = names_in(root).map_err(Error::io("list", root))?;
        // Damage is an error of its own, unless the dataset is to be replaced anyway.
        let is_dataset = if overwrite { Manifest::is_in(root) } else { Manifest::read(root)?.is_some() };
        let manifest = Some(root.join(MANIFEST)).filter(|_| !is_dataset);
        let tables = Table::ALL.into_iter().map(|table| table.folder(root)).filter(|folder| !folder.is_dir());
        if let Some(path) = manifest.into_iter().chain(tables).find(|path| is_taken(path)) {
            return Err(Error::InTheWay { path });
        }
        match names.into_iter().filter(|name| name != PENDING).min() {
            Some(name) if !is_dataset && !overwrite => Err(Error::Foreign { path: root.into(), name }),
            _ => Ok(()),
        }
    }

    pub fn root(&self) -> &Path {
        self.locked.root()
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Adds parts and drops others, all or none.
    pub fn commit(&mut self, added: Vec<NewPart>, dropped: &[Part]) -> Result<()> {
        let mut manifest = self.manifest.successor();
        let written = added.into_iter().try_for_each(|NewPart { table, rows, content }| {
            let mut part = Part::new(table, manifest.next_number(table), rows, &content);
            // A file that sweeping has left is not ours, so its number is passed over.
            while is_taken(&part.path(self.root())) {
                let exhausted = || Error::InTheWay { path: part.path(self.root()) };
                part.number = part.number.checked_add(1).ok_or_else(exhausted)?;
            }
            let folder = table.folder(self.root());
            let path = part.path(self.root());
            manifest.parts.push(part);
            fs::create_dir_all(&folder).map_err(Error::io("create the folder", &folder))?;
            self.put(&path, &content)?;
            // The part's name must be on the disk before a manifest that mentions it.
            File::open(&folder).and_then(|folder| folder.sync_all()).map_err(Error::io("sync", &folder))
        });
        manifest.parts.retain(|part| !dropped.contains(part));
        if written.is_err() {
            // Gives back the space on a full disk. Whatever remains, the next writer sweeps.
            let _ = self.sweep();
        }
        written.and_then(|()| self.put_in_use(manifest, dropped))
    }

    /// Goes over to `manifest`, whose parts are on the disk, and removes those that it has `dropped`.
    fn put_in_use(&mut self, manifest: Manifest, dropped: &[Part]) -> Result<()> {
        if self.replaced.is_none() {
            let path = self.root().join(MANIFEST);
            let content = serde_json::to_vec_pretty(&manifest).map_err(|error| Error::encode(&path, error))?;
            self.put(&path, &content).inspect_err(|_| drop(self.sweep()))?;
        }
        self.manifest = manifest;
        // Readers see the commit already, so it must not be reported as failed. The next commit syncs again.
        let _ = self.locked.sync();
        for part in dropped {
            // What cannot be removed now, the next writer sweeps.
            let _ = fs::remove_file(part.path(self.root()));
        }
        Ok(())
    }

    fn put(&self, path: &Path, content: &[u8]) -> Result<()> {
        self.locked.put(path, content).map_err(Error::io("write", path))
    }

    /// Removes the parts that the manifest does not list: those that a crash left merged, overwritten or uncommitted.
    pub fn sweep(&self) -> Result<()> {
        let _ = self.locked.remove_pending();
        for table in Table::ALL {
            let folder = table.folder(self.root());
            fs::create_dir_all(&folder).map_err(Error::io("create the folder", &folder))?;
            let parts = self.manifest.parts.iter().chain(self.replaced.iter().flatten());
            let listed: Vec<PathBuf> = parts.map(|part| part.path(self.root())).collect();
            for name in names_in(&folder).map_err(Error::io("list", &folder))? {
                let path = folder.join(&name);
                if !listed.contains(&path) && table.has_written(&path) {
                    fs::remove_file(&path).map_err(Error::io("remove", &path))?;
                }
            }
        }
        Ok(())
    }
}

impl Drop for Folder {
    /// Other tools read every file of a table's folder, so a draft that was given up must leave none.
    fn drop(&mut self) {
        if let Some(replaced) = self.replaced.take() {
            self.manifest.parts = replaced;
            let _ = self.sweep();
        }
    }
}
