//! A temporary folder in which programs can be written and run.

use crate::MeasureError;
use crate::process::CleanupShell;
use crate::system::may_execute;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// A temporary folder that is removed when this is dropped, and also if this process is killed.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _cleanup: CleanupShell,
}

impl Scratch {
    /// Makes one in the system's temporary folder. If that is read-only or mounted `noexec`, it takes the user's home:
    /// a system that forbids programs in `/tmp` usually does so in `/var/tmp` and `/dev/shm` too.
    pub fn new() -> Result<Self, MeasureError> {
        let mut tried = Vec::new();
        for place in std::iter::once(std::env::temp_dir()).chain(std::env::home_dir()) {
            match Self::inside(&place) {
                Ok(scratch) => return Ok(scratch),
                Err(error) => tried.push(format!("{} ({error})", place.display())),
            }
        }
        Err(MeasureError::NoScratchFolder(tried.join(", ")))
    }

    fn inside(place: &Path) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("foresee-").permissions(private.clone()).tempdir_in(place)?;
        let probe = folder.path().join("probe");
        std::fs::write(&probe, "")?;
        std::fs::set_permissions(&probe, private)?;
        // Running the file to find out could meet a descriptor of it that another thread's child holds open.
        if !may_execute(&probe) {
            return Err(io::Error::other("programs cannot run there"));
        }
        let path = std::path::absolute(folder.path())?;
        // A compiler that is being killed may still add a file while the first try runs.
        let cleanup = CleanupShell::new("rm -rf -- \"$1\" || { sleep 1; rm -rf -- \"$1\"; }", path.as_os_str())?;
        let _ = folder.keep();
        Ok(Self { path, _cleanup: cleanup })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}
