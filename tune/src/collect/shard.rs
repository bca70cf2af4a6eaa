//! Dealing a collection's tasks out to builds that know nothing of each other.

use foresee_program::Task;

/// One of several parts of a collection, written `I/N`. Parts may be numbered from 0 or from 1: `N/N` is `0/N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Default for Shard {
    fn default() -> Self {
        Self { index: 0, count: 1 }
    }
}

/// A text that is no [`Shard`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected I/N, such as 3/8, with N at least 1 and I at most N")]
pub struct BadShard;

impl std::str::FromStr for Shard {
    type Err = BadShard;

    fn from_str(text: &str) -> Result<Self, BadShard> {
        let number = |part: &str| part.trim().parse::<usize>().ok();
        match text.split_once('/').and_then(|(index, count)| number(index).zip(number(count))) {
            Some((index, count)) if count > 0 && index <= count => Ok(Self { index: index % count, count }),
            _ => Err(BadShard),
        }
    }
}

impl Shard {
    /// This part's share of `items`, in their order. Their tasks are dealt by size, so the parts take about as long,
    /// and the order in which networks were named does not matter.
    pub(crate) fn of<T>(self, items: Vec<T>, task: impl Fn(&T) -> &Task) -> Vec<T> {
        let mut order: Vec<_> = items.iter().map(|item| (task(item).flops() as u64, task(item).key())).collect();
        order.sort_unstable();
        let own: std::collections::HashSet<_> =
            order.into_iter().rev().skip(self.index).step_by(self.count).map(|(_, key)| key).collect();
        items.into_iter().filter(|item| own.contains(&task(item).key())).collect()
    }
}
