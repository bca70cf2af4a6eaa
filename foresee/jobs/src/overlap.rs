//! The check, before any work, that a command would not write over what it reads, or write one file twice.

use crate::Error;
use crate::marker::owner_of;
use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

/// How far below a folder its files are looked for. The deepest of ours is `OUT/records/records/PART`.
const MAX_DEPTH: usize = 3;
/// The system gives up on a chain of links at about this length too.
const MAX_LINKS: usize = 40;

/// The files and folders that one command reads and writes.
///
/// ```
/// use foresee_jobs::CommandFiles;
///
/// assert!(CommandFiles::default().reads("src").writes_file("src/../src/page.html").check().is_err());
/// assert!(CommandFiles::default().reads("src").writes_file("page.html").check().is_ok());
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct CommandFiles {
    inputs: Vec<PathBuf>,
    output_files: Vec<PathBuf>,
    output_folders: Vec<PathBuf>,
}

impl CommandFiles {
    /// Adds an input: a file, or a folder with all that it holds.
    pub fn reads(mut self, path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        self.inputs.push(path.into());
        // The folder of one network among several has its records and its model in the folder around it.
        self.inputs.extend(owner_of(path).ok().filter(|owner| owner != path));
        self
    }

    /// Adds each of `paths` as an input.
    pub fn reads_all(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        paths.into_iter().fold(self, Self::reads)
    }

    /// Adds a file that is created or replaced.
    pub fn writes_file(mut self, path: impl AsRef<Path>) -> Self {
        self.output_files.push(path.as_ref().into());
        self
    }

    /// Adds a folder that is created, added to or replaced.
    pub fn writes_folder(mut self, path: impl AsRef<Path>) -> Self {
        self.output_folders.push(path.as_ref().into());
        self
    }

    /// Fails if an output is, holds or lies inside an input or another output, under any of their names; or if a file
    /// is to be written where none can be.
    pub fn check(self) -> Result<(), Error> {
        // A device or a pipe, such as /dev/null, stores nothing that could be lost.
        let stores = |path: &&PathBuf| !path.exists() || path.is_file() || path.is_dir();
        let outputs = self.output_folders.iter().chain(&self.output_files).filter(stores);
        let outputs: Vec<Place> = outputs.map(|path| Place::of(path)).collect();
        for input in self.inputs.iter().map(|path| Place::of(path)) {
            outputs.iter().try_for_each(|output| output.check_apart(&input, "input"))?;
        }
        for (position, output) in outputs.iter().enumerate() {
            outputs[..position].iter().try_for_each(|other| output.check_apart(other, "other output"))?;
        }
        let has_folder = |path: &Path| resolve(path).parent().is_some_and(Path::is_dir);
        match self.output_files.iter().find(|path| path.is_dir() || !(path.exists() || has_folder(path))) {
            Some(path) => Err(Error::file(path, "cannot be written: it must name a file in a folder that exists")),
            None => Ok(()),
        }
    }
}

/// What all names of one file share, hard links and other spellings of case included.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(|metadata| Self { device: metadata.dev(), inode: metadata.ino() })
    }
}

/// A file or folder, which need not exist.
struct Place<'a> {
    given: &'a Path,
    real: PathBuf,
    /// Itself and the folders around it.
    way: Vec<FileId>,
    /// Itself and what it holds.
    content: HashSet<FileId>,
}

impl<'a> Place<'a> {
    fn of(given: &'a Path) -> Self {
        let real = resolve(given);
        let way = real.ancestors().filter_map(FileId::of).collect();
        let mut place = Self { given, real: real.clone(), way, content: FileId::of(&real).into_iter().collect() };
        place.add_content(&real, MAX_DEPTH);
        place
    }

    fn add_content(&mut self, folder: &Path, depth: usize) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            // A link to a folder around this place does not make all of that folder a part of it.
            let id = FileId::of(&entry.path()).filter(|id| !self.way.contains(id));
            if id.is_some_and(|id| self.content.insert(id)) && depth > 1 {
                self.add_content(&entry.path(), depth - 1);
            }
        }
    }

    fn holds(&self, other: &Place) -> bool {
        // Paths decide for what does not exist yet.
        other.real.starts_with(&self.real) || other.way.iter().any(|id| self.content.contains(id))
    }

    /// Fails if this output and `other`, which has that `role` in the command, overlap.
    fn check_apart(&self, other: &Place, role: &'static str) -> Result<(), Error> {
        let relation = match (other.holds(self), self.holds(other)) {
            (true, true) => "is also",
            (true, false) => "lies among the files of",
            (false, true) => "holds",
            (false, false) => return Ok(()),
        };
        Err(Error::Overlap { output: self.given.into(), relation, role, other: other.given.into() })
    }
}

/// The absolute path without links or dots. Unlike `canonicalize`, it takes paths and links that lead to nothing yet.
fn resolve(path: &Path) -> PathBuf {
    let mut real = std::env::current_dir().unwrap_or_default();
    follow(&mut real, path, &mut 0);
    real
}

fn follow(real: &mut PathBuf, path: &Path, links: &mut usize) {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = real.pop(),
            // Pushing the root starts the path again.
            _ => real.push(component),
        }
        if let Some(target) = fs::read_link(&real).ok().filter(|_| *links < MAX_LINKS) {
            *links += 1;
            real.pop();
            follow(real, &target, links);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn an_overlap_is_found_under_every_name() {
        let root = tempfile::tempdir().unwrap();
        let path = |name: &str| root.path().join(name);
        fs::create_dir_all(path("data/records")).unwrap();
        fs::create_dir(path("moved")).unwrap();
        fs::write(path("data/records/part"), "").unwrap();
        fs::hard_link(path("data/records/part"), path("hard")).unwrap();
        let links = [
            ("alias", "data/records"),
            ("dangling", "data/new"),
            ("soon", "later"),
            ("data/tasks", "../moved"),
            ("data/up", ".."),
            ("cycle", "cycle"),
        ];
        links.into_iter().for_each(|(link, target)| symlink(target, path(link)).unwrap());

        let reading = || CommandFiles::default().reads(path("data"));
        let overlaps = |files: CommandFiles| matches!(files.check(), Err(Error::Overlap { .. }));
        for name in ["data", "data/new", "hard", "alias/part", "alias/../x", "dangling", "moved/x", "no/../data/x"] {
            assert!(overlaps(reading().writes_file(path(name))), "{name}");
        }
        for name in ["page", "data.html", "data/../page", "data/up/page", "cycle"] {
            reading().writes_file(path(name)).check().unwrap();
        }
        assert!(overlaps(reading().writes_folder(root.path())));
        assert!(overlaps(reading().writes_file(path("soon")).writes_file(path("./later"))));
        assert!(overlaps(reading().writes_folder(path("new")).writes_file(path("new/list"))));
        reading().writes_file("/dev/null").writes_file("/dev/null").check().unwrap();
    }
}
