//! Where models are trained. What they are trained into is the same everywhere, and is always scored on the CPU.

use std::sync::Arc;

use foresee_featurize::Features;
use foresee_program::{Machine, Schedule, Task};

use crate::error::{ModelError, Result};
use crate::gbdt::{BoostParams, Gbdt, Packs, Xgboost};
use crate::{Bundle, CostModel, Group, Model, Suggestion, online};

/// What trains a model. A device that is not there is an error, and never replaced by another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// Foresee's own trees, and burn on the CPU.
    #[default]
    Cpu,
    /// This NVIDIA GPU: trees through libxgboost, and networks through LibTorch, which needs the feature `tch`.
    Cuda(usize),
    /// This Vulkan device, for networks alone. It needs the feature `vulkan`.
    Vulkan(usize),
    /// LibTorch on the CPU, for networks alone. It needs the feature `tch`.
    Tch,
    /// libxgboost on the CPU, for trees alone.
    Xgboost,
}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(number) => write!(f, "cuda:{number}"),
            Self::Vulkan(number) => write!(f, "vulkan:{number}"),
            Self::Tch => f.write_str("tch"),
            Self::Xgboost => f.write_str("xgboost"),
        }
    }
}

impl std::str::FromStr for Device {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':').map_or((text, None), |(name, number)| (name, Some(number.parse::<u8>()))) {
            ("cpu", None) => Ok(Self::Cpu),
            ("tch", None) => Ok(Self::Tch),
            ("xgboost", None) => Ok(Self::Xgboost),
            ("cuda", None) => Ok(Self::Cuda(0)),
            ("cuda", Some(Ok(number))) => Ok(Self::Cuda(number.into())),
            ("vulkan", None) => Ok(Self::Vulkan(0)),
            ("vulkan", Some(Ok(number))) => Ok(Self::Vulkan(number.into())),
            _ => Err("expected cpu, cuda, cuda:N, vulkan, vulkan:N, tch or xgboost"),
        }
    }
}

impl Device {
    /// Whether it trains trees. If not, a blend's trees are trained on the CPU.
    pub fn trains_trees(self) -> bool {
        !matches!(self, Self::Vulkan(_) | Self::Tch)
    }

    /// Whether it trains networks. If not, a blend's network is trained on the CPU.
    pub fn trains_networks(self) -> bool {
        self != Self::Xgboost
    }

    fn refusal(self, cause: impl Into<String>) -> ModelError {
        ModelError::Device { device: self, cause: cause.into() }
    }

    /// What fits the trees of online updates on this device.
    pub fn tree_trainer(self) -> Result<TreeTrainer> {
        let place = match self {
            Self::Cpu => return Ok(TreeTrainer::default()),
            Self::Cuda(_) => self.to_string(),
            Self::Xgboost => "cpu".into(),
            _ => return Err(self.refusal("it trains networks only, and these are trees; use cuda, xgboost or cpu")),
        };
        Ok(TreeTrainer(Some((self, Arc::new(Xgboost::open(&place).map_err(|cause| self.refusal(cause))?)))))
    }

    fn for_networks(self) -> Result<burn::tensor::Device> {
        #[cfg(any(feature = "tch", feature = "vulkan"))]
        let nth = |kind, number: usize| {
            let all = burn::tensor::Device::enumerate(kind);
            all.get(number).cloned().ok_or_else(|| self.refusal(format!("{} such devices were found", all.len())))
        };
        #[allow(deprecated, reason = "burn's other way to CUDA downloads LLVM while it builds")]
        match self {
            Self::Cpu => Ok(burn::tensor::Device::flex()),
            Self::Xgboost => Err(self.refusal("it trains trees only; use --model gbdt")),
            #[cfg(feature = "tch")]
            Self::Tch => Ok(burn::tensor::Device::libtorch()),
            #[cfg(feature = "tch")]
            Self::Cuda(number) => nth(burn::tensor::DeviceType::LibTorch, number),
            #[cfg(not(feature = "tch"))]
            Self::Tch | Self::Cuda(_) => Err(self.refusal(
                "this build lacks the cargo feature `tch`, which networks need there; on cuda, --model gbdt needs none",
            )),
            #[cfg(feature = "vulkan")]
            Self::Vulkan(number) => nth(burn::tensor::DeviceType::Vulkan, number),
            #[cfg(not(feature = "vulkan"))]
            Self::Vulkan(_) => Err(self.refusal("this build lacks the cargo feature `vulkan`")),
        }
    }

    /// What trains each half of `model`. It is an error if this device can train no part of it.
    pub(crate) fn trainers(self, model: Model) -> Result<(TreeTrainer, burn::tensor::Device)> {
        let is_blend = model == Model::Blend;
        let networks = if model == Model::Gbdt || (is_blend && !self.trains_networks()) { Self::Cpu } else { self };
        let trees = if model == Model::Gbdt || (is_blend && self.trains_trees()) { self } else { Self::Cpu };
        Ok((trees.tree_trainer()?, networks.for_networks()?))
    }
}

/// Foresee's own trainer of trees, or libxgboost on a device that is known to be there.
#[derive(Clone, Default)]
pub struct TreeTrainer(Option<(Device, Arc<Xgboost>)>);

impl TreeTrainer {
    /// As [`Gbdt::boost`], on rows of features.
    pub(crate) fn boost(
        &self,
        groups: &[Packs],
        params: &BoostParams,
        watch: &mut dyn FnMut(&Gbdt) -> bool,
    ) -> Result<Gbdt> {
        match &self.0 {
            None => Ok(Gbdt::boost(Features::WIDTH, groups, params, watch)),
            Some((device, xgboost)) => {
                xgboost.boost(Features::WIDTH, groups, params, watch).map_err(|it| device.refusal(it))
            }
        }
    }

    /// `bundle` as a cost model that this trainer fine-tunes.
    pub fn tuning<'a>(&'a self, bundle: &'a mut Bundle) -> impl CostModel + 'a {
        Tuning { bundle, trainer: self, error: None }
    }
}

struct Tuning<'a> {
    bundle: &'a mut Bundle,
    trainer: &'a TreeTrainer,
    error: Option<ModelError>,
}

impl CostModel for Tuning<'_> {
    fn score(&self, task: &Task, schedules: &[Schedule], features: &[Features]) -> Option<Vec<f32>> {
        self.bundle.score(task, schedules, features)
    }

    fn fine_tune(&mut self, family: &str, groups: &[Group]) {
        let boost = |packs: &[Packs], params: &BoostParams| self.trainer.boost(packs, params, &mut |_| true);
        if let Err(error) = self.bundle.fine_tune_by(family, groups, online::MAX_SAMPLES, boost) {
            self.error = Some(error);
        }
    }

    fn suggest(&self, task: &Task, machine: &Machine) -> Vec<Suggestion> {
        self.bundle.suggest(task, machine)
    }

    fn take_error(&mut self) -> Option<ModelError> {
        self.error.take()
    }
}
