//! What a session asks of the provider.

use crate::Outcome;
use crate::cache::hash_file;
use crate::ort::{ask, call};
use foresee_graph::Bindings;
use foresee_measure::host_machine;
use ort_sys::OrtSessionOptions;
use std::collections::BTreeMap;
use std::ffi::CString;
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// The size or the range of each dimension.
pub type Dims = BTreeMap<String, RangeInclusive<i64>>;

pub struct Options {
    /// The seconds to tune for. With 0, the cost model alone chooses.
    pub time: f64,
    pub threads: usize,
    pub dims: Dims,
    /// Whether parts are taken without being timed beside ONNX Runtime.
    pub force: bool,
    pub cache: PathBuf,
    /// The `foresee` command.
    pub command: PathBuf,
    /// Where to write which nodes were taken.
    pub report: Option<PathBuf>,
}

/// ONNX Runtime stores a provider's options among the session's, under the provider's name.
unsafe fn option(options: *const OrtSessionOptions, name: &str) -> Outcome<Option<String>> {
    let key = CString::new(format!("ep.foreseeexecutionprovider.{name}"))?;
    if ask!(HasSessionConfigEntry(options, key.as_ptr()))? == 0 {
        return Ok(None);
    }
    let mut length = ask!(GetSessionConfigEntry(options, key.as_ptr(), std::ptr::null_mut()))?;
    let mut bytes = vec![0_u8; length];
    call!(GetSessionConfigEntry(options, key.as_ptr(), bytes.as_mut_ptr().cast(), &raw mut length))?;
    Ok(Some(CString::from_vec_with_nul(bytes)?.into_string()?))
}

/// Such as `batch=1;length=1..512`.
fn dims(text: &str) -> Outcome<Dims> {
    let parse = |it| Bindings::parse_dimension(it).map_err(|cause| format!("Foresee's `dims` has {it:?}: {cause}"));
    Ok(text.split_terminator(';').map(parse).collect::<Result<_, _>>()?)
}

fn default_cache() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let general = || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    variable("FORESEE_CACHE").or_else(|| Some(general()?.join("foresee")))
}

impl Options {
    /// A hash of the command's file, if that is there.
    pub fn builder(&self) -> Option<u64> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let is_bare = self.command.components().count() == 1;
        let folders = if is_bare { std::env::split_paths(&path).collect() } else { vec![PathBuf::new()] };
        folders.iter().find_map(|folder| hash_file(&folder.join(&self.command)).ok())
    }

    pub unsafe fn read(options: *const OrtSessionOptions) -> Outcome<Self> {
        let path = |name| option(options, name).map(|given| given.map(PathBuf::from));
        let time = option(options, "time")?.map_or(Ok(0.0), |text| text.parse::<f64>());
        let threads = option(options, "threads")?.map_or(Ok(host_machine(None).threads), |text| text.parse());
        Ok(Self {
            time: time
                .ok()
                .filter(|time| (0.0..1e7).contains(time))
                .ok_or("Foresee's `time` must be a number of seconds")?,
            threads: threads
                .ok()
                .filter(|it| (1..=1024).contains(it))
                .ok_or("Foresee's `threads` must be from 1 to 1024")?,
            dims: dims(&option(options, "dims")?.unwrap_or_default())?,
            cache: std::path::absolute(path("cache")?.or_else(default_cache).ok_or("Foresee needs a `cache` folder")?)?,
            force: option(options, "force")?.is_some_and(|given| given != "0"),
            command: path("command")?.unwrap_or("foresee".into()),
            report: path("report")?,
        })
    }
}
