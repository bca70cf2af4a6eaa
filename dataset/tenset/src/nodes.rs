//! TVM's objects as it saves them: a flat list of nodes, whose attributes refer to other nodes by position.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Deserialize;

/// Why a saved object cannot be read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NodeError {
    #[error("a TVM object is damaged: {0}")]
    Json(serde_json::Error),
    #[error("a TVM object refers to node {id}, which it lacks")]
    MissingNode { id: usize },
    #[error("a {node_type:?} node has no {name}")]
    MissingAttribute { node_type: String, name: String },
    #[error("the {name} of a {node_type:?} node is no number")]
    NotANumber { node_type: String, name: String },
}

#[derive(Deserialize)]
struct Stored<'a> {
    type_key: &'a str,
    #[serde(default, borrow)]
    attrs: HashMap<&'a str, Cow<'a, str>>,
    #[serde(default)]
    data: Vec<usize>,
    #[serde(default)]
    keys: Vec<String>,
    #[serde(default)]
    repr_str: String,
}

#[derive(Deserialize)]
pub(crate) struct Nodes<'a> {
    root: usize,
    #[serde(borrow)]
    nodes: Vec<Stored<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    all: &'a Nodes<'a>,
    stored: &'a Stored<'a>,
    pub id: usize,
}

impl<'a> Nodes<'a> {
    pub fn parse(text: &'a str) -> Result<Self, NodeError> {
        serde_json::from_str(text).map_err(NodeError::Json)
    }

    pub fn root(&'a self) -> Result<Node<'a>, NodeError> {
        self.node(self.root)
    }

    fn node(&'a self, id: usize) -> Result<Node<'a>, NodeError> {
        let stored = self.nodes.get(id).ok_or(NodeError::MissingNode { id })?;
        Ok(Node { all: self, stored, id })
    }
}

impl<'a> Node<'a> {
    /// The type, without the namespace of TVM's expressions.
    pub fn kind(self) -> &'a str {
        self.stored.type_key.trim_start_matches("tir.")
    }

    /// The content of a string, or the name of a function.
    pub fn content(self) -> &'a str {
        &self.stored.repr_str
    }

    pub fn text(self, name: &str) -> Result<&'a str, NodeError> {
        let missing = || NodeError::MissingAttribute { node_type: self.kind().into(), name: name.into() };
        self.stored.attrs.get(name).map(Cow::as_ref).ok_or_else(missing)
    }

    pub fn number<T: std::str::FromStr>(self, name: &str) -> Result<T, NodeError> {
        self.text(name)?.parse().map_err(|_| NodeError::NotANumber { node_type: self.kind().into(), name: name.into() })
    }

    pub fn child(self, name: &str) -> Result<Self, NodeError> {
        self.all.node(self.number(name)?)
    }

    /// The elements of an array.
    pub fn items(self) -> Result<Vec<Self>, NodeError> {
        self.stored.data.iter().map(|&id| self.all.node(id)).collect()
    }

    pub fn children(self, name: &str) -> Result<Vec<Self>, NodeError> {
        self.child(name)?.items()
    }

    /// An entry of a map.
    pub fn entry(self, key: &str) -> Option<Self> {
        self.all.node(*self.stored.data.get(self.stored.keys.iter().position(|own| own == key)?)?).ok()
    }
}
