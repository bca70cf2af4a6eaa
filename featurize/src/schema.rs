//! The names of the columns, as bundles state them.

use serde::{Deserialize, Serialize};

use crate::ansor::AnsorBlock;
use crate::columns::Columns;
use crate::definition::Definition;
use crate::gpu::GpuBlock;
use crate::hardware::HardwareBlock;
use crate::placement::PlacementBlock;

const NAME: &str = "ansor+machine";

impl Definition {
    const ALL: [Self; 2] = [Self::Version4, Self::Version6];

    fn version(self) -> u32 {
        match self {
            Self::Version4 => 4,
            Self::Version6 => 6,
        }
    }

    /// The columns that it gives. Every definition gives all of them, in one order.
    pub fn schema(self) -> Schema {
        let mut columns = Vec::new();
        AnsorBlock::names("", &mut columns);
        HardwareBlock::names("", &mut columns);
        PlacementBlock::names("", &mut columns);
        GpuBlock::names("gpu.", &mut columns);
        Schema { name: NAME.into(), version: self.version(), columns }
    }
}

/// What the columns of a row mean, as a bundle or an exported file states it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    /// The name of this set of columns.
    pub name: String,
    /// The number of their [`Definition`].
    pub version: u32,
    /// The name of each column, in order.
    pub columns: Vec<String>,
}

/// Why the rows of a stored [`Schema`] cannot be computed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SchemaError {
    /// Its name or its version.
    #[error("there is no definition {version} of the features `{name}`")]
    UnknownDefinition {
        /// The schema's name.
        name: String,
        /// Its version.
        version: u32,
    },
    /// One of its columns.
    #[error("there is no column `{0}`")]
    UnknownColumn(String),
    /// A column that it lists twice.
    #[error("the column `{0}` is listed twice")]
    RepeatedColumn(String),
}

impl Schema {
    /// The schema of the default definition.
    pub fn current() -> Self {
        Definition::default().schema()
    }

    /// The position of the column called `name` in a row.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column == name)
    }

    /// The definition that it states.
    pub fn definition(&self) -> Result<Definition, SchemaError> {
        let stated = Definition::ALL.into_iter().find(|it| self.name == NAME && it.version() == self.version);
        stated.ok_or_else(|| SchemaError::UnknownDefinition { name: self.name.clone(), version: self.version })
    }

    /// Where each of its columns lies in the rows that are computed today.
    pub fn positions(&self) -> Result<Vec<usize>, SchemaError> {
        let current = Self::current();
        let mut positions = Vec::with_capacity(self.columns.len());
        for name in &self.columns {
            let position = current.position(name).ok_or_else(|| SchemaError::UnknownColumn(name.clone()))?;
            if positions.contains(&position) {
                return Err(SchemaError::RepeatedColumn(name.clone()));
            }
            positions.push(position);
        }
        Ok(positions)
    }
}

impl std::fmt::Display for Schema {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} version {} ({} columns)", self.name, self.version, self.columns.len())
    }
}
