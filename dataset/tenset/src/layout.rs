//! Which files under a path hold tasks, and which hold records.

use std::path::{Path, PathBuf};

use crate::error::ImportError;

const TASK_FOLDER: &str = "network_info";
const RECORD_FOLDER: &str = "measure_records";
const UNTIMED_FOLDER: &str = "to_measure_programs";
/// How far below the path logs are looked for, which also ends a cycle of links.
const MAX_DEPTH: usize = 4;

#[derive(Default)]
pub(crate) struct Layout {
    pub task_files: Vec<PathBuf>,
    pub logs: Vec<PathBuf>,
    /// The logs of TenSet's programs that are yet to be timed.
    pub untimed: Vec<PathBuf>,
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn stem_if_log(name: &str) -> Option<&str> {
    let plain = name.strip_suffix(".gz").unwrap_or(name);
    [".json", ".jsonl", ".log"].into_iter().find_map(|ending| plain.strip_suffix(ending))
}

/// A log's name without its endings.
pub(crate) fn log_stem(log: &Path) -> String {
    let name = name(log);
    stem_if_log(&name).unwrap_or(&name).into()
}

/// The name of the folder that a log lies in.
pub(crate) fn folder_name(log: &Path) -> String {
    let folder = log.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    if folder.file_name().is_some() { name(folder) } else { name(&folder.canonicalize().unwrap_or_default()) }
}

/// Whether a log lies where TenSet keeps them.
pub(crate) fn is_tenset(log: &Path) -> bool {
    let absolute = std::path::absolute(log).unwrap_or_default();
    absolute.ancestors().skip(1).take(2).any(|it| it.ends_with(RECORD_FOLDER) || it.ends_with(UNTIMED_FOLDER))
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>, ImportError> {
    let list = || std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>();
    let mut paths = list().map_err(|error| ImportError::file(folder, error))?;
    paths.retain(|path| !name(path).starts_with('.'));
    paths.sort();
    Ok(paths)
}

/// TenSet also keeps pickles of networks and of features, beside and above its tasks.
fn task_files(folder: &Path) -> Result<Vec<PathBuf>, ImportError> {
    let strict = folder.ends_with(TASK_FOLDER) || folder.join(TASK_FOLDER).is_dir();
    let wanted = |name: &str| name.ends_with(if strict { ".task.pkl" } else { ".pkl" }) || name == "all_tasks.pkl";
    Ok(entries(folder)?.into_iter().filter(|path| wanted(&name(path)) && path.is_file()).collect())
}

impl Layout {
    /// `path` is TenSet's folder, any folder inside it, a folder of logs, or one log. `output` is passed over.
    pub fn find(path: &Path, output: &Path) -> Result<Self, ImportError> {
        let real = path.canonicalize().map_err(|error| ImportError::file(path, error))?;
        let mut layout = Self::default();
        let inner = path.join("dataset");
        if path.is_dir() {
            let root = if inner.join(TASK_FOLDER).is_dir() { &inner } else { path };
            layout.walk(root, 0, output.canonicalize().ok().as_deref())?;
        } else {
            layout.logs.push(path.into());
            layout.task_files = real.parent().map_or(Ok(Vec::new()), task_files)?;
        }
        let mut above = real.ancestors().skip(1).take(3).map(|folder| folder.join(TASK_FOLDER));
        if let Some(folder) = above.find(|folder| folder.is_dir()).filter(|_| layout.task_files.is_empty()) {
            layout.task_files = task_files(&folder)?;
        }
        Ok(layout)
    }

    fn walk(&mut self, folder: &Path, depth: usize, output: Option<&Path>) -> Result<(), ImportError> {
        self.task_files.extend(task_files(folder)?);
        let is_dataset = |path: &Path| path.join("manifest.json").is_file() && path.join("records").is_dir();
        for path in entries(folder)? {
            if path.is_dir() {
                if depth < MAX_DEPTH && path.canonicalize().ok().as_deref() != output && !is_dataset(&path) {
                    self.walk(&path, depth + 1, output)?;
                }
            } else if path.is_file() && stem_if_log(&name(&path)).is_some() {
                let untimed = depth > 0 && folder.ends_with(UNTIMED_FOLDER);
                if untimed { &mut self.untimed } else { &mut self.logs }.push(path);
            }
        }
        Ok(())
    }
}
