//! Adding one dataset to another.

use crate::error::Result;
use crate::{DatasetWriter, Held, RecordSource};

impl DatasetWriter {
    /// Stores what `other` has and this dataset lacks, and gives the number of records among that.
    pub fn merge(&mut self, other: &dyn RecordSource) -> Result<usize> {
        let catalog = other.catalog();
        catalog.machines().iter().try_for_each(|machine| self.add_machine(machine))?;
        self.add_catalog(catalog.networks(), catalog.tasks())?;
        let before = self.reader()?;
        let mut held = Held::new(&before)?;
        let mut added = 0;
        for number in 0..other.pieces() {
            let records = other.piece(number, &mut |_, _, _| true)?;
            let known = held.recognize(&records.iter().map(|(_, record)| record).collect::<Vec<_>>())?;
            let new: Vec<_> = records.into_iter().zip(known).filter(|it| !it.1).map(|((_, it), _)| it).collect();
            added += new.len();
            self.append(new)?;
        }
        self.compact().map(|()| added)
    }
}
