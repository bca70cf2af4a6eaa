//! A file that takes its name only when it is complete.

use std::fmt::Display;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// The file is removed if this is dropped before [`keep`](Self::keep).
pub(crate) struct Pending {
    path: PathBuf,
    temporary: PathBuf,
}

impl Pending {
    pub fn create(path: &Path) -> Result<(Self, File)> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let temporary = path.with_file_name(format!(".{name}.{}.pending", std::process::id()));
        let file = File::create(&temporary).map_err(Error::io("write", path))?;
        Ok((Self { path: path.into(), temporary }, file))
    }

    pub fn error(&self, cause: impl Display) -> Error {
        Error::encode(&self.path, cause)
    }

    pub fn keep(self) -> Result<()> {
        fs::rename(&self.temporary, &self.path).map_err(Error::io("write", &self.path))
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.temporary);
    }
}
