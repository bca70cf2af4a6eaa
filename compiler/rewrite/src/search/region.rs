//! The small parts of a graph that are searched one at a time.

use super::arena::Arena;
use super::node::{Id, Node, Operator};
use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

/// The most operators in a region.
const SIZE: usize = 12;
/// The most operators that are tried for a region, since each costs a test of convexity.
const MAX_TRIED: usize = 8 * SIZE;

/// Who reads each node of a graph.
pub(super) struct Readers<'a> {
    arena: &'a Arena,
    roots: &'a [Id],
    readers: HashMap<Id, Vec<Id>>,
}

/// A part of a graph, copied into an arena of its own with numbered leaves, so that repeated layers look alike.
pub(super) struct Region {
    pub arena: Arena,
    pub roots: Vec<Id>,
    /// What the leaves and the roots are in the whole graph.
    pub leaves: Vec<Id>,
    pub outputs: Vec<Id>,
    pub signature: u64,
}

impl<'a> Readers<'a> {
    pub fn new(arena: &'a Arena, roots: &'a [Id], nodes: &[Id]) -> Self {
        let mut readers = HashMap::<Id, Vec<Id>>::new();
        nodes
            .iter()
            .for_each(|&id| arena[id].inputs.iter().for_each(|&input| readers.entry(input).or_default().push(id)));
        Self { arena, roots, readers }
    }

    fn of(&self, id: Id) -> &[Id] {
        self.readers.get(&id).map_or(&[], Vec::as_slice)
    }

    fn is_known(&self, id: Id) -> bool {
        !self.arena[id].is_constant
            && !matches!(self.arena[id].operator, Operator::Leaf(_) | Operator::Foreign(..) | Operator::Broadcast)
    }

    /// Whether no path leaves `members` and comes back, so that they can be replaced as one.
    fn is_convex(&self, members: &[Id]) -> bool {
        let lowest = members.iter().copied().min().unwrap_or(0);
        let mut seen = HashSet::new();
        let inputs = members.iter().flat_map(|&id| &self.arena[id].inputs);
        let mut pending: Vec<Id> = inputs.copied().filter(|id| !members.contains(id)).collect();
        while let Some(id) = pending.pop() {
            if members.contains(&id) {
                return false;
            }
            if id > lowest && seen.insert(id) {
                pending.extend(&self.arena[id].inputs);
            }
        }
        true
    }

    /// The known operators nearest to `seed`. Those that share an input with a member come before its readers and its
    /// producers, and those that share a weight before all, since most rules that pay merge such siblings.
    fn around(&self, seed: Id) -> Vec<Id> {
        let mut members = Vec::new();
        let mut pending = VecDeque::from([seed]);
        let mut tried = HashSet::new();
        while let Some(id) = pending.pop_front().filter(|_| members.len() < SIZE && tried.len() < MAX_TRIED) {
            if !self.is_known(id) || !tried.insert(id) {
                continue;
            }
            members.push(id);
            if !self.is_convex(&members) {
                members.pop();
                continue;
            }
            let mut inputs = self.arena[id].inputs.clone();
            inputs.sort_by_key(|&input| !self.arena[input].is_constant);
            let is_like = |other: &&Id| self.arena[id].operator.is_anchor() && self.arena[**other].operator.is_anchor();
            pending.extend(inputs.iter().flat_map(|&input| self.of(input).iter().filter(is_like).take(SIZE / 2)));
            pending.extend(self.of(id).iter().take(SIZE).chain(&inputs));
        }
        members.sort_unstable();
        members
    }

    pub fn region(&self, seed: Id) -> Option<Region> {
        let members = self.around(seed);
        let mut arena = Arena::default();
        let mut leaves = Vec::new();
        let mut own = HashMap::<Id, Id>::new();
        let mut hasher = DefaultHasher::new();
        for &id in &members {
            let mut copy = |&input: &Id| {
                *own.entry(input).or_insert_with(|| {
                    let leaf = Node {
                        operator: Operator::Leaf(leaves.len()),
                        inputs: Vec::new(),
                        ..self.arena[input].clone()
                    };
                    leaves.push(input);
                    leaf.hash(&mut hasher);
                    arena.intern(leaf)
                })
            };
            let inputs = self.arena[id].inputs.iter().map(&mut copy).collect();
            let new = arena.remake(&self.arena[id], inputs)?;
            arena[new].hash(&mut hasher);
            own.insert(id, new);
        }
        let is_read_outside = |id: &Id| self.roots.contains(id) || self.of(*id).iter().any(|it| !members.contains(it));
        let outputs: Vec<Id> = members.iter().copied().filter(is_read_outside).collect();
        let roots: Vec<Id> = outputs.iter().map(|id| own[id]).collect();
        roots.hash(&mut hasher);
        Some(Region { arena, roots, leaves, outputs, signature: hasher.finish() })
    }
}

impl Region {
    /// Each output with its replacement in `whole`, which is the same root of `roots` in `source`. That is the arena of
    /// a region with this one's signature.
    pub fn graft(&self, source: &Arena, roots: &[Id], whole: &mut Arena) -> Option<Vec<(Id, Id)>> {
        let mut copies = HashMap::new();
        for id in source.reach(roots) {
            let copy = match source[id].operator {
                Operator::Leaf(number) => self.leaves[number],
                _ => whole.remake(&source[id], source[id].inputs.iter().map(|input| copies[input]).collect())?,
            };
            copies.insert(id, copy);
        }
        Some(self.outputs.iter().zip(roots).map(|(&old, root)| (old, copies[root])).collect())
    }
}
