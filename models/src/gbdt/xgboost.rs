//! Trees in XGBoost's JSON model format.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Gbdt;
use super::tree::{Evidence, Node, Tree};
use crate::error::ContentError;

/// What XGBoost writes as the root's parent.
const NO_PARENT: i32 = i32::MAX;
/// Rounding leaves a split's cover within this share of the sum of its children's.
const COVER_TOLERANCE: f32 = 0.01;

#[derive(Serialize, Deserialize)]
struct Document {
    learner: Learner,
    version: [u32; 3],
}

#[derive(Serialize, Deserialize)]
struct Learner {
    attributes: Value,
    feature_names: Vec<String>,
    feature_types: Vec<String>,
    gradient_booster: Booster,
    learner_model_param: Value,
    objective: Value,
}

#[derive(Serialize, Deserialize)]
struct Booster {
    model: Forest,
    name: String,
}

#[derive(Serialize, Deserialize)]
struct Forest {
    gbtree_model_param: Value,
    iteration_indptr: Vec<usize>,
    tree_info: Vec<u8>,
    trees: Vec<StoredTree>,
}

#[derive(Default, Serialize, Deserialize)]
struct StoredTree {
    id: usize,
    tree_param: Value,
    left_children: Vec<i32>,
    right_children: Vec<i32>,
    parents: Vec<i32>,
    split_indices: Vec<u32>,
    /// A split's threshold, or a leaf's value.
    split_conditions: Vec<f32>,
    default_left: Vec<u8>,
    /// Each node's mean, gain and cover.
    base_weights: Vec<f32>,
    loss_changes: Vec<f32>,
    sum_hessian: Vec<f32>,
    // XGBoost requires the rest, though no split is on a category.
    split_type: Vec<u8>,
    categories: Vec<u32>,
    categories_nodes: Vec<u32>,
    categories_segments: Vec<u32>,
    categories_sizes: Vec<u32>,
}

impl StoredTree {
    fn new(id: usize, tree: &Tree, width: usize) -> Self {
        let nodes = tree.nodes();
        let count = nodes.len();
        let child = |side| nodes.iter().map(|node| if node.is_leaf() { -1 } else { node.left as i32 + side }).collect();
        let mut parents = vec![NO_PARENT; count];
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| !node.is_leaf()) {
            parents[node.left as usize..][..2].fill(index as i32);
        }
        Self {
            id,
            tree_param: json!({
                "num_deleted": "0",
                "num_feature": width.to_string(),
                "num_nodes": count.to_string(),
                "size_leaf_vector": "1",
            }),
            left_children: child(0),
            right_children: child(1),
            parents,
            split_indices: nodes.iter().map(|node| node.column).collect(),
            split_conditions: nodes
                .iter()
                .map(|node| if node.is_leaf() { node.value } else { node.threshold })
                .collect(),
            default_left: vec![1; count],
            split_type: vec![0; count],
            base_weights: tree.means().into_iter().map(|mean| mean as f32).collect(),
            loss_changes: tree.evidence().iter().map(|it| it.gain).collect(),
            sum_hessian: tree.evidence().iter().map(|it| it.cover).collect(),
            ..Self::default()
        }
    }

    fn to_tree(&self, width: usize) -> Result<Tree, ContentError> {
        let count = self.left_children.len();
        if count == 0
            || [self.right_children.len(), self.split_indices.len(), self.split_conditions.len()] != [count; 3]
        {
            return Err(ContentError::NodeLists { tree: self.id });
        }
        let node = |index: usize| {
            let left = i64::from(self.left_children[index]);
            let right = i64::from(self.right_children[index]);
            let column = self.split_indices[index] as usize;
            let number = self.split_conditions[index];
            let linked = left > index as i64 && right == left + 1 && right < count as i64;
            match left {
                -1 if number.is_finite() => Ok(Node::leaf(index, number)),
                _ if number.is_finite() && linked && column < width => Ok(Node::split(column, number, left as usize)),
                _ => Err(ContentError::Node { node: index, tree: self.id }),
            }
        };
        let nodes: Vec<Node> = (0..count).map(node).collect::<Result<_, _>>()?;
        let evidence = self.evidence(&nodes).unwrap_or_default();
        Ok(Tree::new(nodes, evidence))
    }

    /// The covers and gains, if the covers add up. The first release wrote 1 for every cover.
    fn evidence(&self, nodes: &[Node]) -> Option<Vec<Evidence>> {
        let covers = &self.sum_hessian;
        let adds_up = |(node, &cover): (&Node, &f32)| {
            let below = || covers[node.left as usize..][..2].iter().sum::<f32>();
            cover.is_normal() && cover > 0.0 && (node.is_leaf() || (below() - cover).abs() <= COVER_TOLERANCE * cover)
        };
        let is_whole = [covers.len(), self.loss_changes.len()] == [nodes.len(); 2];
        let evidence = |(&cover, &gain)| Evidence { cover, gain };
        (is_whole && nodes.iter().zip(covers).all(adds_up))
            .then(|| covers.iter().zip(&self.loss_changes).map(evidence).collect())
    }
}

impl Gbdt {
    /// The model as a file that XGBoost loads. Its prediction for a row is that row's part of a program's score.
    /// `names` has one for each column, or none.
    pub(crate) fn to_xgboost_json(&self, names: &[String]) -> serde_json::Result<Vec<u8>> {
        let model = Forest {
            gbtree_model_param: json!({ "num_parallel_tree": "1", "num_trees": self.len().to_string() }),
            iteration_indptr: (0..=self.len()).collect(),
            tree_info: vec![0; self.len()],
            trees: self.trees.iter().enumerate().map(|(id, tree)| StoredTree::new(id, tree, self.width)).collect(),
        };
        let learner = Learner {
            attributes: json!({}),
            feature_names: names.to_vec(),
            feature_types: vec!["float".into(); names.len()],
            gradient_booster: Booster { model, name: "gbtree".into() },
            learner_model_param: json!({
                "base_score": "0",
                "boost_from_average": "0",
                "num_class": "0",
                "num_feature": self.width.to_string(),
                "num_target": "1",
            }),
            objective: json!({ "name": "reg:squarederror", "reg_loss_param": { "scale_pos_weight": "1" } }),
        };
        serde_json::to_vec(&Document { learner, version: [2, 0, 0] })
    }

    /// Reads what [`Gbdt::to_xgboost_json`] wrote for rows of `width` columns, or says what is wrong with it.
    pub(crate) fn from_xgboost_json(bytes: &[u8], width: usize) -> Result<Self, ContentError> {
        let Document { learner, .. } = serde_json::from_slice(bytes)?;
        let stored = learner.learner_model_param["num_feature"].as_str().unwrap_or("no");
        if stored.parse() != Ok(width) {
            return Err(ContentError::Width { found: stored.into(), expected: width });
        }
        let trees = learner.gradient_booster.model.trees.iter().map(|tree| tree.to_tree(width));
        Ok(Self { width, trees: trees.collect::<Result<_, _>>()? })
    }
}
