//! A temporary folder in which programs can be written and run.

use crate::MeasureError;
use crate::process::CleanupShell;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// A temporary folder that is removed when this is dropped, and also if this process is killed.
pub struct Scratch {
    path: PathBuf,
    _cleanup: CleanupShell,
}

impl Scratch {
    /// Takes the first usual place that is neither read-only nor mounted `noexec`.
    pub fn new() -> Result<Self, MeasureError> {
        let named = |variable| std::env::var_os(variable).map(PathBuf::from);
        let usual = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()];
        let places = usual.into_iter().chain(named("XDG_RUNTIME_DIR")).chain(named("HOME")).chain([".".into()]);
        let mut tried = Vec::new();
        for place in places {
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
        // `test -x` honours mount options, and unlike running the file cannot meet another thread's open descriptor.
        if !std::process::Command::new("/bin/sh").args(["-c", "test -x \"$0\""]).arg(&probe).status()?.success() {
            return Err(io::Error::other("programs cannot run there"));
        }
        let path = std::path::absolute(folder.path())?;
        let cleanup = CleanupShell::new("rm -rf -- \"$1\" || { sleep 1; rm -rf -- \"$1\"; }", path.as_os_str())?;
        let _ = folder.keep();
        Ok(Self { path, _cleanup: cleanup })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}
