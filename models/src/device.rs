//! Where models are trained. What they are trained into is the same everywhere, and is always scored on the CPU.

use std::sync::Arc;

use foresee_featurize::{Definition, Features};
use foresee_program::{Machine, Schedule, Task};

use crate::cuda::Cuda;
use crate::error::{ModelError, Result};
use crate::gbdt::{BoostParams, Gbdt, Packs, Xgboost, boost_on_gpu};
use crate::neural::NetworkTrainer;
use crate::{Bundle, CompilerServices, CostModel, Group, Model, Suggestion, online};

/// What trains a model. A device that is not there is an error, and never replaced by another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The CPU, with Foresee's own code.
    #[default]
    Cpu,
    /// This NVIDIA GPU, with Foresee's own kernels. It needs the driver and NVRTC.
    Cuda(usize),
    /// This Vulkan device, for networks alone. It needs the feature `vulkan`.
    Vulkan(usize),
    /// libxgboost on the CPU, for trees alone.
    Xgboost,
}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(number) => write!(f, "cuda:{number}"),
            Self::Vulkan(number) => write!(f, "vulkan:{number}"),
            Self::Xgboost => f.write_str("xgboost"),
        }
    }
}

impl std::str::FromStr for Device {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':').map_or((text, None), |(name, number)| (name, Some(number.parse::<u8>()))) {
            ("cpu", None) => Ok(Self::Cpu),
            ("xgboost", None) => Ok(Self::Xgboost),
            ("cuda", None) => Ok(Self::Cuda(0)),
            ("cuda", Some(Ok(number))) => Ok(Self::Cuda(number.into())),
            ("vulkan", None) => Ok(Self::Vulkan(0)),
            ("vulkan", Some(Ok(number))) => Ok(Self::Vulkan(number.into())),
            _ => Err("expected cpu, cuda, cuda:N, vulkan, vulkan:N or xgboost"),
        }
    }
}

impl Device {
    /// Whether it trains trees. If not, a blend's trees are trained on the CPU.
    pub fn trains_trees(self) -> bool {
        !matches!(self, Self::Vulkan(_))
    }

    /// Whether it trains networks. If not, a blend's network is trained on the CPU.
    pub fn trains_networks(self) -> bool {
        self != Self::Xgboost
    }

    pub(crate) fn refusal(self, cause: impl ToString) -> ModelError {
        ModelError::Device { device: self, cause: cause.to_string() }
    }

    /// What fits the trees of online updates on this device.
    pub fn tree_trainer(self, services: &dyn CompilerServices) -> Result<TreeTrainer> {
        let grower = match self {
            Self::Cpu => Grower::Cpu,
            Self::Cuda(number) => Grower::Cuda(Cuda::open(number, services).map_err(|cause| self.refusal(cause))?),
            Self::Xgboost => Grower::Xgboost(Arc::new(Xgboost::open().map_err(|cause| self.refusal(cause))?)),
            Self::Vulkan(_) => {
                return Err(self.refusal("it trains networks only, and these are trees; use cuda, xgboost or cpu"));
            }
        };
        Ok(TreeTrainer { device: self, grower })
    }

    fn network_trainer(self, services: &dyn CompilerServices) -> Result<NetworkTrainer> {
        match self {
            Self::Cpu => Ok(NetworkTrainer::Cpu),
            Self::Cuda(number) => {
                Cuda::open(number, services).map(NetworkTrainer::Cuda).map_err(|cause| self.refusal(cause))
            }
            Self::Xgboost => Err(self.refusal("it trains trees only; use --model gbdt")),
            #[cfg(feature = "vulkan")]
            Self::Vulkan(number) => {
                let all = burn::tensor::Device::enumerate(burn::tensor::DeviceType::Vulkan);
                let found = all.get(number).cloned().map(NetworkTrainer::Burn);
                found.ok_or_else(|| self.refusal(format!("{} such devices were found", all.len())))
            }
            #[cfg(not(feature = "vulkan"))]
            Self::Vulkan(_) => Err(self.refusal("this build lacks the cargo feature `vulkan`")),
        }
    }

    /// What trains each half of `model`. It is an error if this device can train no part of it.
    pub(crate) fn trainers(
        self,
        model: Model,
        services: &dyn CompilerServices,
    ) -> Result<(TreeTrainer, NetworkTrainer)> {
        let is_blend = model == Model::Blend;
        let networks = if model == Model::Gbdt || (is_blend && !self.trains_networks()) { Self::Cpu } else { self };
        let trees = if model == Model::Gbdt || (is_blend && self.trains_trees()) { self } else { Self::Cpu };
        let trees = trees.tree_trainer(services)?;
        let networks = match &trees.grower {
            // Opening a GPU takes a second or two.
            Grower::Cuda(gpu) if networks == self => NetworkTrainer::Cuda(gpu.clone()),
            _ => networks.network_trainer(services)?,
        };
        Ok((trees, networks))
    }
}

#[derive(Clone, Default)]
enum Grower {
    #[default]
    Cpu,
    Cuda(Cuda),
    Xgboost(Arc<Xgboost>),
}

/// What trains trees on a device that is known to be there.
#[derive(Clone, Default)]
pub struct TreeTrainer {
    device: Device,
    grower: Grower,
}

impl TreeTrainer {
    /// As [`Gbdt::boost`], on rows of features.
    pub(crate) fn boost(
        &self,
        groups: &[Packs],
        params: &BoostParams,
        watch: &mut dyn FnMut(&Gbdt) -> bool,
    ) -> Result<Gbdt> {
        let device = self.device;
        let width = Features::WIDTH;
        match &self.grower {
            Grower::Cpu => Ok(Gbdt::boost(width, groups, params, watch)),
            Grower::Cuda(gpu) => boost_on_gpu(gpu, width, groups, params, watch).map_err(|it| device.refusal(it)),
            Grower::Xgboost(xgboost) => xgboost.boost(width, groups, params, watch).map_err(|it| device.refusal(it)),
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
    fn score(&self, task: &Task, _schedules: &[Schedule], features: &[Features]) -> Option<Vec<f32>> {
        self.bundle.score(task, features)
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

    fn definition(&self) -> Definition {
        self.bundle.definition
    }

    fn take_error(&mut self) -> Option<ModelError> {
        self.error.take()
    }
}
