//! Files that take their name only when they are complete, and folders that one process writes at a time.
//!
//! Datasets, bundles and output folders all rest on these.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile, TempPath};

use crate::error::{Error, Result};

/// The name under which the holder of a folder's lock makes a file, before the file gets its own. It is fixed so that
/// the next writer finds what a crash left. Parquet readers skip names that start with a dot.
pub const PENDING: &str = ".foresee-pending";

/// A folder that no other process writes to. The system frees the lock when the process ends, however it ends.
#[derive(Debug)]
pub struct LockedFolder {
    root: PathBuf,
    handle: File,
}

impl LockedFolder {
    /// Creates the folder `root` if need be, and locks it. `None` means that another process has the lock.
    pub fn lock(root: &Path) -> io::Result<Option<Self>> {
        fs::create_dir_all(root)?;
        let handle = File::open(root)?;
        match handle.try_lock() {
            Ok(()) => Ok(Some(Self { root: root.into(), handle })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// The folder's path.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Makes `content` the file at `path`, which lies inside the folder, in one step.
    pub fn put(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.remove_pending()?;
        persist(pending_file().rand_bytes(0).tempfile_in(&self.root)?, path, content)
    }

    /// Removes the file that a writer was making when it died.
    pub fn remove_pending(&self) -> io::Result<()> {
        let pending = self.root.join(PENDING);
        if is_taken(&pending) { fs::remove_file(pending) } else { Ok(()) }
    }

    /// Waits until the names in the folder are on the disk.
    pub fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }
}

impl Drop for LockedFolder {
    fn drop(&mut self) {
        // A child that is being spawned shares the handle for a moment, so closing it may not free the lock.
        let _ = self.handle.unlock();
    }
}

/// Fails if no file can be made in the folder `path`, or while that is missing, in the nearest one around it.
pub fn check_writable(path: &Path) -> io::Result<()> {
    tempfile::tempfile_in(path.ancestors().find(|folder| is_taken(folder)).unwrap_or(".".as_ref())).map(drop)
}

/// A file that is written piece by piece. It is removed if this is dropped before [`keep`](Self::keep).
pub(crate) struct Pending {
    path: PathBuf,
    temporary: TempPath,
}

impl Pending {
    pub fn create(path: &Path) -> Result<(Self, File)> {
        let (file, temporary) = temporary_beside(path).map_err(Error::io("write", path))?.into_parts();
        Ok((Self { path: path.into(), temporary }, file))
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::encode(&self.path, cause)
    }

    pub fn keep(self) -> Result<()> {
        self.temporary.persist(&self.path).map_err(|failure| Error::io("write", &self.path)(failure.error))
    }
}

fn pending_file() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    // The umask narrows these permissions, as it does for any new file.
    builder.prefix(PENDING).permissions(Permissions::from_mode(0o666));
    builder
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    // Renaming would put a file in the place of a device or a pipe.
    if path.exists() && !path.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    pending_file().tempfile_in(path.parent().unwrap_or(path))
}

fn persist(mut file: NamedTempFile, path: &Path, content: &[u8]) -> io::Result<()> {
    file.as_file_mut().write_all(content)?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    Ok(())
}

/// Makes `content` the file at `path` in one step, and touches no other file.
pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    persist(temporary_beside(path)?, path, content)
}

/// Whether anything has this name, be it only a link that leads nowhere.
pub fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// The names of what `folder` holds.
pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}
