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
    draft: Option<Draft>,
}

/// What a folder held before a replacement began.
#[derive(Debug)]
struct Draft {
    /// Whether there was no dataset.
    is_first: bool,
}

impl Folder {
    pub fn open(root: &Path, overwrite: bool) -> Result<Self> {
        let locked = Self::lock(root, overwrite)?;
        // Overwriting is also the way out of a manifest that cannot be read.
        let held = if overwrite { Manifest::read(root).ok().flatten() } else { Manifest::read(root)? };
        let resumes = held.is_some() && !overwrite;
        let mut folder = Self { locked, manifest: held.unwrap_or_else(Manifest::empty), draft: None };
        if !resumes {
            let old = folder.manifest.parts.clone();
            folder.commit(Vec::new(), &old)?;
        }
        Ok(folder)
    }

    /// Starts an empty dataset that readers see only after [`publish`](Self::publish). Until then they see the old one.
    pub fn draft(root: &Path, overwrite: bool) -> Result<Self> {
        let mut folder = Self { locked: Self::lock(root, overwrite)?, manifest: Manifest::empty(), draft: None };
        let is_first = !is_taken(&root.join(MANIFEST));
        if is_first {
            // Parts that a crash leaves without a manifest would look like someone else's files.
            folder.commit(Vec::new(), &[])?;
        }
        folder.draft = Some(Draft { is_first });
        Ok(folder)
    }

    fn lock(root: &Path, overwrite: bool) -> Result<LockedFolder> {
        let locked = LockedFolder::lock(root).map_err(Error::io("write to the folder", root))?;
        let locked = locked.ok_or_else(|| Error::Locked { path: root.into() })?;
        Self::check(root, overwrite).map(|()| locked)
    }

    /// Puts a draft in the old dataset's place.
    pub fn publish(&mut self) -> Result<()> {
        self.put_manifest(&self.manifest)?;
        self.draft = None;
        // Readers see the new dataset already, so it must not be reported as failed. The next writer sweeps again.
        let _ = self.locked.sync();
        let _ = self.sweep();
        Ok(())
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
        let committed = written.and_then(|()| if self.draft.is_none() { self.put_manifest(&manifest) } else { Ok(()) });
        if committed.is_err() {
            // Gives back the space on a full disk. Whatever remains, the next writer sweeps.
            if self.draft.is_none() {
                let _ = self.sweep();
            }
            return committed;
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

    fn put_manifest(&self, manifest: &Manifest) -> Result<()> {
        let path = self.root().join(MANIFEST);
        self.put(&path, &serde_json::to_vec_pretty(manifest).map_err(|error| Error::encode(&path, error))?)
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
            let listed: Vec<PathBuf> = self.manifest.parts_of(table).map(|part| part.path(self.root())).collect();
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
        let Some(draft) = &self.draft else { return };
        for part in &self.manifest.parts {
            let _ = fs::remove_file(part.path(self.root()));
        }
        if draft.is_first {
            let _ = fs::remove_file(self.root().join(MANIFEST));
            for table in Table::ALL {
                let _ = fs::remove_dir(table.folder(self.root()));
            }
        }
    }
}
