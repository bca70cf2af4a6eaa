//! The sizes that a user gives to named dimensions.

use std::collections::BTreeMap;

use crate::error::GraphError;

/// Refuses sizes that are not positive, and names that are not among `known`.
pub(crate) fn check_dims(network: &str, dims: &BTreeMap<String, i64>, known: &[&str]) -> Result<(), GraphError> {
    for (name, size) in dims {
        let network = network.to_owned();
        if !known.contains(&name.as_str()) {
            let cause = match known {
                [] => format!("it has no named dimensions; drop --dim {name}={size}"),
                _ => format!("it has no dimension {name:?}; --dim takes {}", known.join(", ")),
            };
            return Err(GraphError::UnknownDimension { network, name: name.clone(), cause });
        }
        if *size <= 0 {
            return Err(GraphError::Dimension {
                network,
                cause: format!("--dim {name}={size}: a size must be positive"),
            });
        }
    }
    Ok(())
}
