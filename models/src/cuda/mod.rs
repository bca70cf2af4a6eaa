//! An NVIDIA GPU with the kernels of training loaded. It needs only the driver and NVRTC, as measuring does.
//!
//! `gbdt::on_gpu` launches the kernels of `trees.cu`, and `neural::player` those of `networks.cu`.
#![allow(unsafe_code, reason = "launches kernels")]

use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::{
    CudaContext, CudaModule, CudaSlice, CudaStream, DevicePtr, DriverError, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::Ptx;

use crate::{CompilerServices, ServiceError};

/// The threads of every block.
const THREADS: usize = 128;
const KERNELS: &str = concat!(include_str!("prelude.cu"), include_str!("trees.cu"), include_str!("networks.cu"));

/// Why the GPU could not be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CudaError {
    #[error(transparent)]
    Setup(#[from] ServiceError),
    #[error("the driver gave {:?}", .0.0)]
    Driver(#[from] DriverError),
}

pub(crate) type Result<T> = std::result::Result<T, CudaError>;

#[derive(Clone)]
pub(crate) struct Cuda {
    stream: Arc<CudaStream>,
    module: Arc<CudaModule>,
}

impl Cuda {
    /// The GPU with this number in the driver's order.
    pub fn open(number: usize, services: &dyn CompilerServices) -> Result<Self> {
        // This also proves that there is a driver, without which cudarc would panic.
        let cubin = services.compile_cuda(number, KERNELS)?;
        let context = CudaContext::new(number)?;
        Ok(Self { module: context.load_module(Ptx::from_binary(cubin))?, stream: context.default_stream() })
    }

    /// Zeroed memory.
    pub fn memory(&self, bytes: usize) -> Result<Memory> {
        Ok(Memory(self.stream.alloc_zeros(bytes.max(1))?))
    }

    /// Memory that holds `values`.
    pub fn memory_of<T: Pod>(&self, values: &[T]) -> Result<Memory> {
        let mut memory = self.memory(size_of_val(values))?;
        memory.write(values)?;
        Ok(memory)
    }

    /// Queues `kernel` with a thread for each of `count` elements.
    pub fn launch_each(&self, kernel: &str, count: usize, arguments: &[u64]) -> Result<()> {
        self.launch(kernel, count.div_ceil(THREADS), arguments)
    }

    /// Queues `kernel`. Every parameter of these kernels has 64 bits: an address, a whole number or a `double`.
    pub fn launch(&self, kernel: &str, blocks: usize, arguments: &[u64]) -> Result<()> {
        let function = self.module.load_function(kernel)?;
        let mut launch = self.stream.launch_builder(&function);
        for argument in arguments {
            launch.arg(argument);
        }
        let grid_dim = (blocks.max(1) as u32, 1, 1);
        let block_dim = (THREADS as u32, 1, 1);
        // SAFETY: the callers give each kernel its parameters, whose addresses all lie in the GPU's own memory.
        unsafe { launch.launch(LaunchConfig { grid_dim, block_dim, shared_mem_bytes: 0 })? };
        Ok(())
    }
}

/// An allocation on the GPU. Copies are in order with the launches.
pub(crate) struct Memory(CudaSlice<u8>);

impl Memory {
    pub fn address(&self) -> u64 {
        self.0.device_ptr(self.0.stream()).0
    }

    /// Makes it at least this large, and zeroes so much of it. Allocating is slow, so it grows with room to spare.
    pub fn clear(&mut self, bytes: usize) -> Result<()> {
        let stream = self.0.stream().clone();
        if bytes > self.0.len() {
            self.0 = stream.alloc_zeros(2 * bytes)?;
        }
        Ok(stream.memset_zeros(&mut self.0.slice_mut(..bytes))?)
    }

    /// Puts `values` at its start, and grows if they do not fit.
    pub fn write<T: Pod>(&mut self, values: &[T]) -> Result<()> {
        if size_of_val(values) > self.0.len() {
            self.clear(size_of_val(values))?;
        }
        self.write_at(0, values)
    }

    /// Puts `values` from value number `first` on.
    pub fn write_at<T: Pod>(&mut self, first: usize, values: &[T]) -> Result<()> {
        let stream = self.0.stream().clone();
        let bytes: &[u8] = bytemuck::cast_slice(values);
        // The driver has taken its copy of pageable memory when this returns.
        Ok(stream.memcpy_htod(bytes, &mut self.0.slice_mut(first * size_of::<T>()..))?)
    }

    /// Waits for all launches, and gives `count` values from value number `first` on.
    pub fn read<T: Pod>(&self, first: usize, count: usize) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); count];
        let view = self.0.slice(first * size_of::<T>()..(first + count) * size_of::<T>());
        self.0.stream().memcpy_dtoh(&view, bytemuck::cast_slice_mut::<T, u8>(&mut values))?;
        self.0.stream().synchronize()?;
        Ok(values)
    }
}
