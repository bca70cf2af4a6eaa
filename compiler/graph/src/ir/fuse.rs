//! Fusion: which nodes share a task.
//!
//! Every group has one root, and nothing outside a group reads any other member. Groups therefore cannot form a
//! cycle, and running them in the order of their roots is always right.

use std::collections::BTreeSet;

use foresee_program::Size;

use super::attention;
use super::formula::{Index, NodeId};
use super::graph::{Core, Definition, Graph, Operator, Role};
use crate::Constant;

/// Keeps a task's stages few enough to search, and its name for a family short.
const MAX_MEMBERS: usize = 20;

/// The most loads in a task that nodes may join. A compiler's time grows faster than the function that it is given.
pub(crate) const MAX_LOADS: usize = 64;

/// How deeply the divisions in indices may nest from a task's root down to a member. A schedule may inline them all,
/// and each level multiplies the size of the index.
const MAX_DIVISIONS: usize = 3;

/// One step of a network.
pub(crate) enum Part {
    Group(Group),
    /// A node that is a routine.
    Routine(NodeId),
}

/// The nodes of one task.
pub(crate) struct Group {
    /// In order; the last is the root.
    pub members: Vec<NodeId>,
    pub anchor: Option<NodeId>,
    /// The pointwise convolution whose result only this group's depthwise anchor reads, or the scores of attention.
    pub feeder: Option<Feeder>,
}

/// An anchor that is computed inside a later one's task.
pub(crate) struct Feeder {
    pub anchor: NodeId,
    /// The end of its epilogue.
    pub result: NodeId,
    /// The result's elements under the axes by which they are read, so that a tile of the reader needs a box of them.
    pub shape: Vec<Size>,
}

struct Fuser<'a> {
    graph: &'a Graph,
    /// For each node, the live nodes that read it.
    readers: Vec<BTreeSet<NodeId>>,
    /// The nodes that must have buffers of their own: what the caller, a routine or a window reads.
    outputs: BTreeSet<NodeId>,
    /// For each member of a group without an anchor, how deeply divisions nest on the way to it.
    divisions: Vec<usize>,
    group_of: Vec<Option<usize>>,
    groups: Vec<Group>,
}

/// Groups the nodes that `outputs` depend on, in execution order.
pub(crate) fn fuse(graph: &Graph, outputs: &[NodeId]) -> Vec<Part> {
    let count = graph.nodes.len();
    let mut fuser = Fuser {
        graph,
        readers: vec![BTreeSet::new(); count],
        outputs: outputs.iter().copied().collect(),
        divisions: vec![0; count],
        group_of: vec![None; count],
        groups: Vec::new(),
    };
    let mut live = Vec::new();
    let mut parts = Vec::new();
    for id in (0..count).rev().map(NodeId) {
        match &graph[id].definition {
            _ if !fuser.outputs.contains(&id) && fuser.readers[id.0].is_empty() => {}
            Definition::Compute(_) => {
                live.push(id);
                for (source, _) in graph[id].loads() {
                    fuser.readers[source.0].insert(id);
                }
            }
            Definition::Routine(_, inputs) => {
                fuser.outputs.extend(inputs);
                parts.push(Part::Routine(id));
            }
            Definition::Window(_, sources) => fuser.outputs.extend(sources),
            _ => {}
        }
    }
    for &id in live.iter().rev().filter(|&&id| matches!(graph[id].role(), Some(Role::Anchor(_)))) {
        let members = [operands(graph, id), fuser.with_epilogue(id)].concat();
        fuser.open(Group { members, anchor: Some(id), feeder: None });
        if graph[id].role() == Some(Role::Anchor(Core::DepthwiseConv)) {
            fuser.absorb_feeder();
        }
    }
    for &id in &live {
        if fuser.group_of[id.0].is_none() {
            fuser.join_readers(id);
        }
    }
    fuser.groups.iter_mut().for_each(|group| group.members.sort());
    let mut groups = std::mem::take(&mut fuser.groups);
    attention::join(graph, &mut groups, |id| fuser.home_of_readers(id));
    groups.retain(|group| !group.members.is_empty());
    parts.extend(groups.into_iter().map(Part::Group));
    parts.sort_by_key(|part| match part {
        Part::Group(group) => group.root(),
        Part::Routine(id) => *id,
    });
    parts
}

/// The private stages that `id` depends on, in order.
pub(super) fn operands(graph: &Graph, id: NodeId) -> Vec<NodeId> {
    let mut found = BTreeSet::new();
    let mut pending = vec![id];
    while let Some(id) = pending.pop() {
        let sources = graph[id].loads().into_iter().map(|(source, _)| source);
        pending.extend(sources.filter(|&source| graph[source].role() == Some(Role::Operand) && found.insert(source)));
    }
    found.into_iter().collect()
}

impl Fuser<'_> {
    fn open(&mut self, group: Group) {
        group.members.iter().for_each(|member| self.group_of[member.0] = Some(self.groups.len()));
        self.groups.push(group);
    }

    /// Moves into the newest group the pointwise convolution that feeds its padding. A block of channels can then pass
    /// from one to the other without leaving the cache. A feeder with a window of its own measures slower fused.
    fn absorb_feeder(&mut self) -> Option<()> {
        let graph = self.graph;
        let home = self.groups.len() - 1;
        let padding = *self.groups[home].members.first().filter(|&&id| graph[id].role() == Some(Role::Operand))?;
        let mut data = graph[padding].loads();
        data.retain(|(source, _)| graph[*source].constant().is_none());
        let [(result, index)] = data[..] else { return None };
        let from = self.group_of[result.0]?;
        let anchor = self.groups[from].anchor?;
        let shape = index.natural_shape(graph[result].elements());
        let fits = graph[anchor].role() == Some(Role::Anchor(Core::Conv))
            && graph[anchor].compute()?.reduction.as_ref()?.extents.len() == 1
            && self.readers[result.0].len() == 1
            && !self.outputs.contains(&result)
            && shape.last() == graph[anchor].shape.last()
            && shape.last() == graph[padding].shape.last();
        if fits {
            let members = std::mem::take(&mut self.groups[from].members);
            members.iter().for_each(|member| self.group_of[member.0] = Some(home));
            self.groups[home].members.extend(members);
            self.groups[home].feeder = Some(Feeder { anchor, result, shape });
        }
        Some(())
    }

    /// The anchor and the longest run of elementwise nodes after it that ends in a single result.
    fn with_epilogue(&self, anchor: NodeId) -> Vec<NodeId> {
        let mut members = vec![anchor];
        let mut closed = 1;
        let mut pending = BTreeSet::new();
        while let Some(&last) = members.last().filter(|last| !self.outputs.contains(last)) {
            pending.extend(&self.readers[last.0]);
            let Some(next) = pending.pop_first().filter(|&next| self.is_epilogue(next, &members)) else { break };
            members.push(next);
            if pending.is_empty() {
                closed = members.len();
            }
        }
        members.truncate(closed);
        members
    }

    /// Whether `id` is free, light, and reads the members only at the position that it writes.
    fn is_epilogue(&self, id: NodeId, members: &[NodeId]) -> bool {
        let node = &self.graph[id];
        let own = Index::identity(&self.graph[id].shape);
        members.len() < MAX_MEMBERS
            && self.group_of[id.0].is_none()
            && node.role() == Some(Role::Light)
            && node.elements() == self.graph[members[0]].elements()
            && node.loads().into_iter().all(|(source, index)| !members.contains(&source) || *index == own)
            // An anchor's kernel may flush denormals, and would lose such an epsilon.
            && !node.loads().iter().any(|load| self.graph[load.0].constant().is_some_and(Constant::is_denormal))
    }

    /// How deeply divisions nest on the way from the roots of its readers to `id`.
    fn divisions_down_to(&self, id: NodeId) -> usize {
        let through = |reader: &NodeId| {
            let reads = self.graph[*reader].loads().into_iter().filter(|load| load.0 == id);
            self.divisions[reader.0] + reads.map(|(_, index)| index.divisions()).max().unwrap_or(0)
        };
        self.readers[id.0].iter().map(through).max().unwrap_or(0)
    }

    /// The group that has all the readers of `id`, if there is one and nothing else needs it.
    fn home_of_readers(&self, id: NodeId) -> Option<usize> {
        let homes: BTreeSet<_> = self.readers[id.0].iter().map(|reader| self.group_of[reader.0]).collect();
        homes.first().copied().flatten().filter(|_| homes.len() == 1 && !self.outputs.contains(&id))
    }

    /// Puts `id` with its readers if they are all in one group without an anchor, and otherwise starts a group.
    /// A layer norm or a softmax comes together this way, however it was exported.
    fn join_readers(&mut self, id: NodeId) {
        let home = self.home_of_readers(id);
        let divisions = self.divisions_down_to(id);
        let has_room = |&home: &usize| {
            let Group { members, anchor, .. } = &self.groups[home];
            let loads: usize = members.iter().chain([&id]).map(|&member| self.graph[member].loads().len()).sum();
            anchor.is_none() && members.len() < MAX_MEMBERS && loads <= MAX_LOADS
        };
        match home.filter(has_room).filter(|_| divisions <= MAX_DIVISIONS) {
            Some(home) => {
                self.divisions[id.0] = divisions;
                self.groups[home].members.push(id);
                self.group_of[id.0] = Some(home);
            }
            None => self.open(Group { members: vec![id], anchor: None, feeder: None }),
        }
    }
}

impl Group {
    pub fn root(&self) -> NodeId {
        self.members[self.members.len() - 1]
    }

    /// The core operator.
    pub(super) fn core(&self, graph: &Graph) -> Core {
        let mut core = Core::Elementwise;
        for node in self.anchor.iter().chain(&self.members).map(|&id| &graph[id]) {
            match node.role() {
                Some(Role::Anchor(Core::BatchMatmul)) if self.feeder.is_some() => return Core::Attention,
                Some(Role::Anchor(family) | Role::Sweep(family @ Core::Softmax)) => return family,
                // A statistic that is spread back over the elements is a norm, whichever operators spelt it.
                Some(Role::Sweep(Core::Reduce | Core::Pool))
                    if node.elements().most() < graph[self.root()].elements().most() =>
                {
                    core = Core::Norm
                }
                Some(Role::Sweep(family)) if core != Core::Norm => core = family,
                _ => {}
            }
        }
        core
    }

    /// The operators that made the members, in order.
    pub(super) fn operators<'a>(&self, graph: &'a Graph) -> impl Iterator<Item = &'a Operator> {
        let origins: BTreeSet<usize> = self.members.iter().map(|&id| graph[id].origin).collect();
        origins.into_iter().map(|origin| &graph.operators[origin])
    }

    /// The names of the model's nodes that it computes, in order.
    pub fn node_names(&self, graph: &Graph) -> Vec<String> {
        let mut seen = BTreeSet::new();
        self.operators(graph).flat_map(|it| &it.names).filter(|name| seen.insert(*name)).cloned().collect()
    }
}
