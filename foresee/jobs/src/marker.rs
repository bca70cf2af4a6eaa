//! `tuning.json`: which networks an output folder is for. It is written before anything is measured.

use crate::{Error, likeness, manifest};
use foresee_codegen::identifier;
use foresee_graph::Network;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

pub(crate) const MARKER: &str = "tuning.json";
pub(crate) const RECORDS: &str = "records";
pub(crate) const MODEL: &str = "model";
pub(crate) const CURRENT: &str = "current";

#[derive(Serialize, Deserialize)]
pub(crate) struct OutputMarker {
    pub network: String,
    /// Of their tasks, which a new version of Foresee may cut in another way.
    fingerprint: String,
    /// Of their operators, which stays the same.
    graph_hash: Option<String>,
    /// If it is for several networks, the folder inside it that has each one's library.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<String>,
}

impl OutputMarker {
    pub fn new(networks: &[Network]) -> Self {
        let mut members: Vec<String> = Vec::new();
        for network in networks.iter().filter(|_| networks.len() > 1) {
            // Some file systems ignore case.
            let taken = [&members[..], &[RECORDS, MODEL, CURRENT].map(String::from)].concat();
            let stem = identifier(&network.name);
            let mut names = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}_{number}")));
            members.extend(names.find(|name| !taken.iter().any(|other| other.eq_ignore_ascii_case(name))));
        }
        // The order in which networks are named is no reason to refuse a folder, unless it changes whose library is
        // where.
        let place = |n: usize| members.get(n).map_or(String::new(), |member| format!("{member}="));
        let joined = |hash: fn(&Network) -> String| {
            let mut hashes: Vec<_> = networks.iter().enumerate().map(|(n, it)| place(n) + &hash(it)).collect();
            hashes.sort();
            hashes.join(" ")
        };
        let names: Vec<&str> = networks.iter().map(|network| network.name.as_str()).collect();
        Self {
            network: names.join(", "),
            fingerprint: joined(Network::fingerprint),
            graph_hash: Some(joined(|network| network.graph_hash.clone())),
            members,
        }
    }

    /// Whether the folder `root`, whose marker this is, is for `networks`.
    pub fn is_for(&self, root: &Path, networks: &[Network]) -> bool {
        let wanted = Self::new(networks);
        if self.fingerprint == wanted.fingerprint || self.graph_hash == wanted.graph_hash {
            return true;
        }
        // Without a graph hash, what else the folder holds must tell. Tuning then writes one.
        let folder = |n: usize| wanted.members.get(n).map_or(root.into(), |member| root.join(member));
        self.graph_hash.is_none()
            && self.members.len() == wanted.members.len()
            && networks.iter().enumerate().all(|(n, network)| likeness::was_tuned_for(&folder(n), network))
    }

    /// The marker of the folder `root`, if that is an output folder.
    pub fn read(root: &Path) -> Result<Option<Self>, Error> {
        let path = root.join(MARKER);
        let marker: Option<Self> = path.exists().then(|| manifest::read(&path)).transpose()?;
        match marker.iter().flat_map(|marker| &marker.members).find(|member| identifier(member) != **member) {
            Some(member) => Err(Error::file(&path, format!("damaged: {member:?} cannot be a network's folder"))),
            None => Ok(marker),
        }
    }
}

/// The output folder that has the records of `path`: the one around it if that is for several networks, or else itself.
pub(crate) fn owner_of(path: &Path) -> Result<PathBuf, Error> {
    let real = path.canonicalize().ok().filter(|_| !path.join(RECORDS).exists() && path.join(MARKER).exists());
    if let Some((parent, name)) = real.as_deref().and_then(|real| real.parent().zip(real.file_name()))
        && OutputMarker::read(parent)?.is_some_and(|marker| marker.members.iter().any(|member| name == member.as_str()))
    {
        return Ok(parent.into());
    }
    Ok(path.into())
}
