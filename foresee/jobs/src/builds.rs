//! The builds of an output folder.
//!
//! Each build has a folder of its own, and the link `current` names the one in use. The files at the top are links
//! through it, so one rename replaces them all at once. A build's own files are those that its manifest implies;
//! whatever else lies in its folder is the user's, and moves on to the next build.

use crate::elsewhere::{MAX_MACHINES, checker_files, sources};
use crate::error::{At, Error};
use crate::folder::{MANIFEST, names_in};
use crate::manifest::{self, Function};
use crate::marker::CURRENT;
use crate::ownership::foreign;
use foresee_codegen::gpu_files;
use foresee_dataset::{PENDING, is_taken};
use foresee_measure::library_file;
use foresee_program::Api;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

const BUILD: &str = "foresee-build-";
/// Where a build is made. It gets its number only when it is whole.
pub(crate) const UNFINISHED: &str = ".foresee-pending-build";

/// The files of a build whose symbols start with `prefix`, for a GPU if `api` names one, and for so many `described` machines.
pub(crate) fn build_files(prefix: &str, api: Option<Api>, described: usize) -> Vec<String> {
    let mut files =
        vec![format!("{prefix}.c"), format!("{prefix}.h"), format!("{prefix}.weights"), library_file(prefix)];
    files.extend(api.into_iter().flat_map(|api| gpu_files(prefix, api)));
    files.extend(checker_files(prefix).into_iter().filter(|_| described > 0));
    for source in sources(prefix, described.min(MAX_MACHINES)).into_iter().skip(1) {
        files.extend([source.replace(".c", ".h"), source]);
    }
    // Last, so that a removal which is cut short leaves what names the rest.
    files.push(MANIFEST.into());
    files
}

fn build_number(name: &str) -> Option<u32> {
    name.strip_prefix(BUILD)?.parse().ok()
}

/// Calls `read`, and again whenever it fails while a tuning replaces the build of the output folder `root`.
///
/// A build's files are removed only after `current` has left it, so a failure during which `current` stayed is real.
pub(crate) fn retry_if_replaced<T>(root: &Path, mut read: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
    // `root` may be the link itself. A trailing slash would have the system follow it.
    let links = [root.join(CURRENT), root.components().collect()];
    let targets = || links.each_ref().map(|link| fs::read_link(link).ok());
    loop {
        let before = targets();
        let result = read();
        if result.is_ok() || targets() == before {
            return result;
        }
    }
}

struct Build {
    folder: PathBuf,
    /// The files in it that Foresee wrote.
    files: Vec<String>,
}

impl Build {
    fn remove_files(&self) -> Result<(), Error> {
        let mut paths = self.files.iter().map(|name| self.folder.join(name));
        paths.try_for_each(|path| fs::remove_file(&path).at(&path))
    }
}

/// The builds of the output folder `root`. Only the holder of its lock may change them.
#[derive(Clone, Copy)]
pub(crate) struct Builds<'a> {
    pub root: &'a Path,
}

impl Builds<'_> {
    /// Fails if a build of these `files` would take the place of something that Foresee did not write.
    pub fn check(self, files: &[String]) -> Result<(), Error> {
        let in_use = self.in_use();
        let current = self.root.join(CURRENT);
        if in_use.is_none() && is_taken(&current) {
            return Err(foreign(&current));
        }
        let is_ours = |name: &String| self.is_link(name) || in_use.iter().any(|build| self.is_copy(name, build));
        let at_top = files.iter().filter(|name| !is_ours(name)).map(|name| self.root.join(name));
        // A user's file in the build's folder moves on to the next build, so its name must be free there too.
        let is_built = |name: &String| in_use.iter().any(|build| build.files.contains(name));
        let inside = files.iter().filter(|name| !is_built(name)).map(|name| current.join(name));
        at_top.chain(inside).find(|path| is_taken(path)).map_or(Ok(()), |path| Err(foreign(&path)))
    }

    /// Gives a copy of an output folder that followed its links those links again.
    pub fn restore_links(self) -> Result<(), Error> {
        let Some(build) = self.in_use() else { return Ok(()) };
        let copies: Vec<&String> = build.files.iter().filter(|name| self.is_copy(name, &build)).collect();
        if build.folder.ends_with(CURRENT) {
            let name = self.next_name()?;
            fs::rename(&build.folder, self.root.join(&name)).at(&build.folder)?;
            self.link(CURRENT, name.as_ref())?;
        }
        copies.into_iter().try_for_each(|name| self.link_through_current(name))
    }

    /// An empty folder for the next build.
    pub fn start(self) -> Result<PathBuf, Error> {
        let path = self.root.join(UNFINISHED);
        fs::create_dir(&path).at(&path)?;
        Ok(path)
    }

    /// Removes a build that was started and not published.
    pub fn discard_unfinished(self) -> Result<(), Error> {
        let path = self.root.join(UNFINISHED);
        if is_taken(&path) { fs::remove_dir_all(&path).at(&path) } else { Ok(()) }
    }

    /// Makes the folder `finished` the build in use, and removes the one before it.
    pub fn publish(self, finished: &Path) -> Result<(), Error> {
        let files = names_in(finished)?;
        for path in files.iter().map(|name| finished.join(name)).chain([finished.into()]) {
            File::open(&path).and_then(|file| file.sync_all()).at(&path)?;
        }
        // A search is long enough for a user's file to have appeared since the first check.
        self.check(&files)?;
        let old = self.in_use();
        let name = self.next_name()?;
        let folder = self.root.join(&name);
        fs::rename(finished, &folder).at(&folder)?;
        files.iter().filter(|name| !self.is_link(name)).try_for_each(|name| self.link_through_current(name))?;
        self.link(CURRENT, name.as_ref())?;

        let Some(old) = old.filter(|old| old.folder.is_dir()) else { return Ok(()) };
        self.remove_links(old.files.iter().filter(|name| !files.contains(name)))?;
        old.remove_files()?;
        for entry in fs::read_dir(&old.folder).at(&old.folder)?.flatten() {
            let moved = folder.join(entry.file_name());
            if !is_taken(&moved) {
                // What cannot be moved is as safe where it is.
                let _ = fs::rename(entry.path(), moved);
            }
        }
        // This fails, and so keeps the folder, if something of the user's had to stay.
        let _ = fs::remove_dir(&old.folder);
        Ok(())
    }

    /// Removes the build in use. Its folder and `current` stay if it holds files of the user's.
    pub fn remove_in_use(self) -> Result<(), Error> {
        let Some(build) = self.in_use() else { return Ok(()) };
        self.remove_links(&build.files)?;
        build.remove_files()?;
        let _ = fs::remove_dir(&build.folder);
        let current = self.root.join(CURRENT);
        if current.is_symlink() && !current.exists() { fs::remove_file(&current).at(&current) } else { Ok(()) }
    }

    /// The build that `current` names, unless there is no `current` or it is not Foresee's.
    fn in_use(self) -> Option<Build> {
        let current = self.root.join(CURRENT);
        let function = manifest::read::<Function>(&current.join(MANIFEST)).ok();
        let folder = match fs::read_link(&current) {
            Ok(target) => build_number(target.to_str()?).map(|_| self.root.join(target))?,
            // A copy that followed links has a folder where the link was.
            Err(_) => function.is_some().then_some(current)?,
        };
        let present = names_in(&folder).unwrap_or_default();
        let mut files: Vec<String> = match function {
            Some(function) => {
                build_files(&function.prefix, function.machine.gpu.map(|gpu| gpu.api), function.described)
            }
            // In place of a damaged manifest, the links say which files were published.
            None if self.is_link(MANIFEST) => present.iter().filter(|name| self.is_link(name)).cloned().collect(),
            None => Vec::new(),
        };
        files.retain(|name| present.contains(name));
        Some(Build { folder, files })
    }

    /// Whether `name` at the top is the link that publishing makes.
    fn is_link(self, name: &str) -> bool {
        fs::read_link(self.root.join(name)).is_ok_and(|target| target == Path::new(CURRENT).join(name))
    }

    /// Whether `name` at the top is an unchanged copy of one of `build`'s files.
    fn is_copy(self, name: &String, build: &Build) -> bool {
        let path = self.root.join(name);
        let hash = |path: &Path| manifest::hash_file(path).ok();
        build.files.contains(name)
            && path.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
            && hash(&path).is_some_and(|own| Some(own) == hash(&build.folder.join(name)))
    }

    /// A name that no build has, and that `current` does not hold: readers notice a new build by that link.
    fn next_name(self) -> Result<String, Error> {
        let in_use = fs::read_link(self.root.join(CURRENT)).unwrap_or_default().to_string_lossy().into_owned();
        let last = names_in(self.root)?.iter().chain([&in_use]).filter_map(|name| build_number(name)).max();
        let number = last.unwrap_or(0).checked_add(1).ok_or("no number is left for a build").at(self.root)?;
        Ok(format!("{BUILD}{number}"))
    }

    fn link_through_current(self, name: &str) -> Result<(), Error> {
        self.link(name, &Path::new(CURRENT).join(name))
    }

    fn link(self, name: &str, target: &Path) -> Result<(), Error> {
        let pending = self.root.join(PENDING);
        let path = self.root.join(name);
        symlink(target, &pending).and_then(|()| fs::rename(&pending, &path)).at(&path)
    }

    fn remove_links<'a>(self, names: impl IntoIterator<Item = &'a String>) -> Result<(), Error> {
        let mut links = names.into_iter().filter(|name| self.is_link(name)).map(|name| self.root.join(name));
        links.try_for_each(|link| fs::remove_file(&link).at(&link))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::folder::current_build;

    fn publish(root: &Path, content: &str) {
        let builds = Builds { root };
        let folder = builds.start().unwrap();
        fs::write(folder.join(MANIFEST), content).unwrap();
        builds.publish(&folder).unwrap();
    }

    #[test]
    fn a_reader_whose_build_is_replaced_reads_the_new_one() {
        for way in ["", "current", "current/"] {
            let root = tempfile::tempdir().unwrap();
            publish(root.path(), "old");
            let path = root.path().join(way);
            let mut replacement = Some("new");
            let read = retry_if_replaced(&path, || {
                let manifest = current_build(&path)?.join(MANIFEST);
                replacement.take().into_iter().for_each(|content| publish(root.path(), content));
                fs::read_to_string(&manifest).at(&manifest)
            });
            assert_eq!(read.unwrap(), "new", "{way}");
            assert!(retry_if_replaced(&path, || fs::read(path.join("absent")).at(&path)).is_err());
        }
    }
}
