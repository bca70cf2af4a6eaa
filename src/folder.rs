//! The output folder of `tune`.
//!
//! Each build has a folder of its own, and the link `current` names the one in use. The files at the top are links
//! through it, so one rename replaces them all at once.

use crate::claim::{CLAIM, CURRENT, Claim, MODEL, RECORDS};
use crate::error::{At, Error};
use crate::manifest;
use foresee_graph::Network;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

pub(crate) const MANIFEST: &str = "manifest.json";
const BUILD: &str = "foresee-build-";
/// Where a file or link is made before it gets its name.
const PENDING: &str = ".pending";

/// An output folder that no other process may write to.
pub(crate) struct Folder {
    root: PathBuf,
    _lock: File,
}

/// The folder of the build in use. A copy of an output folder may have lost its links, and then is that folder.
pub(crate) fn current_build(root: &Path) -> Result<PathBuf, Error> {
    if let Some(build) = fs::canonicalize(root.join(MANIFEST)).ok().as_deref().and_then(Path::parent) {
        return Ok(build.into());
    }
    let cause = match Claim::read(root)? {
        Some(claim) if claim.members.is_empty() => "holds no library yet; run `foresee tune` again to build one".into(),
        Some(claim) => format!("holds several networks; name one of its folders: {}", claim.members.join(", ")),
        None => format!("not an output folder of `foresee tune`: it has no {MANIFEST}"),
    };
    Err(Error::file(root, cause))
}

impl Folder {
    fn lock(root: &Path) -> Result<Self, Error> {
        fs::create_dir_all(root).at(root)?;
        let lock = File::open(root).at(root)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err(Error::file(root, "in use: another process is writing to this folder"))
            }
            other => other.at(root).map(|()| Self { root: root.into(), _lock: lock }),
        }
    }

    /// Removes the library of a network that is no longer tuned here, and its folder unless that holds other files.
    fn vacate(root: &Path) -> Result<(), Error> {
        let folder = Self::lock(root)?;
        folder.remove(CURRENT)?;
        folder.sweep()?;
        folder.remove(CLAIM)?;
        if folder.names()?.is_empty() { fs::remove_dir(root).at(root) } else { Ok(()) }
    }

    pub fn open(root: &Path, networks: &[Network], overwrite: bool) -> Result<Self, Error> {
        let (folder, claim) = (Self::lock(root)?, Claim::new(networks));
        if overwrite {
            folder.remove(CURRENT)?;
            let held = Claim::read(root).ok().flatten().into_iter().flat_map(|held| held.members);
            held.filter(|member| !claim.members.contains(member)).try_for_each(|it| Self::vacate(&root.join(it)))?;
        } else if let Some(held) = Claim::read(root)? {
            if held.fingerprint != claim.fingerprint {
                let cause = format!(
                    "holds another network, or other sizes ({:?}); pass --overwrite to replace it",
                    held.network
                );
                return Err(Error::file(root, cause));
            }
        } else if let Some(name) = folder.names()?.into_iter().find(|name| name != PENDING) {
            return Err(Error::file(
                root,
                format!(
                    "holds files that are not from `foresee tune`, such as {name:?}; pass --overwrite to use it anyway"
                ),
            ));
        }
        folder.put(CLAIM, |pending| manifest::write(pending, &claim))?;
        folder.sweep()?;
        Ok(folder)
    }

    /// The folder for each one's library if this is the folder of several `networks`, and else none.
    pub fn open_members(&self, networks: &[Network], overwrite: bool) -> Result<Vec<Self>, Error> {
        let members = Claim::new(networks).members.into_iter().zip(networks.chunks(1));
        members.map(|(member, network)| Self::open(&self.root.join(member), network, overwrite)).collect()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn records(&self) -> PathBuf {
        self.root.join(RECORDS)
    }

    pub fn model(&self) -> PathBuf {
        self.root.join(MODEL)
    }

    fn names(&self) -> Result<Vec<String>, Error> {
        names_in(&self.root)
    }

    fn remove(&self, name: &str) -> Result<(), Error> {
        let path = self.root.join(name);
        if path.is_symlink() || path.is_file() { fs::remove_file(&path).at(&path) } else { Ok(()) }
    }

    fn put(&self, name: &str, make: impl FnOnce(&Path) -> Result<(), Error>) -> Result<(), Error> {
        let (pending, path) = (self.root.join(PENDING), self.root.join(name));
        self.remove(PENDING)?;
        make(&pending)?;
        // A copy that followed links has a folder where `current` was.
        if name == CURRENT && !path.is_symlink() && path.join(MANIFEST).is_file() {
            fs::rename(&path, self.new_build()?).at(&path)?;
        }
        fs::rename(&pending, &path).at(&path)
    }

    /// An empty folder for the next build.
    pub fn new_build(&self) -> Result<PathBuf, Error> {
        let last = self.names()?.iter().filter_map(|name| name.strip_prefix(BUILD)?.parse::<u32>().ok()).max();
        let path = self.root.join(format!("{BUILD}{}", last.map_or(1, |last| u64::from(last) + 1)));
        fs::create_dir(&path).at(&path)?;
        Ok(path)
    }

    /// Makes `build` the one in use.
    pub fn publish(&self, build: &Path) -> Result<(), Error> {
        let files = names_in(build)?;
        for path in files.iter().map(|name| build.join(name)).chain([build.into()]) {
            File::open(&path).and_then(|file| file.sync_all()).at(&path)?;
        }
        let link = |name: &str, target: &Path| self.put(name, |pending| symlink(target, pending).at(pending));
        files.iter().try_for_each(|name| link(name, &Path::new(CURRENT).join(name)))?;
        link(CURRENT, Path::new(build.file_name().unwrap_or_default()))
    }

    /// Removes builds that are not in use, and links to files that the one in use does not have.
    pub fn sweep(&self) -> Result<(), Error> {
        let current = fs::read_link(self.root.join(CURRENT)).unwrap_or_default();
        for name in self.names()? {
            let path = self.root.join(&name);
            if name.strip_prefix(BUILD).is_some_and(|number| number.parse::<u64>().is_ok())
                && current != Path::new(&name)
            {
                fs::remove_dir_all(&path).at(&path)?;
            } else if fs::read_link(&path).is_ok_and(|target| target.starts_with(CURRENT)) && !path.exists() {
                self.remove(&name)?;
            }
        }
        Ok(())
    }
}

fn names_in(folder: &Path) -> Result<Vec<String>, Error> {
    let name = |entry: std::io::Result<fs::DirEntry>| Ok(entry.at(folder)?.file_name().to_string_lossy().into_owned());
    fs::read_dir(folder).at(folder)?.map(name).collect()
}
