//! The child process that runs kernels, and the memory shared with it. `c/worker.c` describes the protocol.

use crate::MeasureError;
use crate::distance::Distances;
use crate::kernel_compiler::Built;
use crate::process::Supervised;
use crate::system::SharedMemory;
use foresee_dataset::{Failure, FailureKind, median};
use foresee_program::{DType, Task, Tensor};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

/// Fills outputs before a check. Four of these are a NaN that no arithmetic on clean inputs makes.
pub(crate) const POISON: u8 = 0xff;
/// Bytes after each output that must stay poisoned.
const MARGIN: usize = 128;
/// For commands that run no candidate, but may have to touch gigabytes.
const HOUSEKEEPING_LIMIT: Duration = Duration::from_secs(120);

/// A GPU's driver may still have compiling to do when a kernel first runs.
const LOADING_LIMIT: Duration = Duration::from_secs(10);

/// A kernel's failure, or with the outer error the worker's own.
pub(crate) type Attempt<T> = Result<Result<T, Failure>, MeasureError>;

/// How the worker treats an argument when timing; the numbers are the protocol's.
#[derive(Clone, Copy, PartialEq)]
enum ArgumentKind {
    Activation = 0,
    Weight = 1,
    Fixed = 2,
    Output = 3,
}

/// A kernel, and where its arguments lie in shared memory.
#[derive(Clone)]
pub(crate) struct Job {
    command: String,
    /// Each with its offset and its size in bytes.
    arguments: Vec<(ArgumentKind, usize, usize)>,
    /// The bytes that it needs of the shared inputs, and of the shared outputs.
    ends: [usize; 2],
}

impl Job {
    pub fn new(task: &Task, built: &Built) -> Self {
        let kind = |stage: &foresee_program::Stage| match (stage.is_constant(), stage.dtype) {
            (false, _) => ArgumentKind::Activation,
            // These may hold indices, so their values matter to a timing.
            (true, DType::F64 | DType::I64 | DType::Bool) => ArgumentKind::Fixed,
            (true, _) => ArgumentKind::Weight,
        };
        let kinds = task.inputs().map(kind).chain(task.outputs().map(|_| ArgumentKind::Output));
        let mut arguments: Vec<_> = kinds.zip(&built.argument_bytes).map(|(kind, &bytes)| (kind, 0, bytes)).collect();
        // Activations come first, where every kernel of the task finds them, however it packs its constants.
        let mut ends = [0; 2];
        for wanted in [ArgumentKind::Activation, ArgumentKind::Fixed, ArgumentKind::Weight, ArgumentKind::Output] {
            for (_, offset, bytes) in arguments.iter_mut().filter(|argument| argument.0 == wanted) {
                let end = &mut ends[usize::from(wanted == ArgumentKind::Output)];
                *offset = std::mem::replace(end, *end + (*bytes + MARGIN).next_multiple_of(128));
            }
        }
        let listed: String =
            arguments.iter().map(|(kind, offset, bytes)| format!(" {} {offset} {bytes}", *kind as u8)).collect();
        Self { command: format!("{} {}{listed}", built.address, arguments.len()), arguments, ends }
    }
}

struct Running {
    process: Supervised,
    socket: BufReader<UnixStream>,
    /// The sizes of shared memory, and of the ring of weights, that the process knows of.
    mapped: (usize, usize),
    ring_bytes: Option<u64>,
}

/// Started when first needed, and again after a kernel has killed it.
pub(crate) struct Worker {
    folder: PathBuf,
    /// The threads of a CPU, or the number of a GPU.
    pub role: usize,
    on_gpu: bool,
    inputs: SharedMemory,
    outputs: SharedMemory,
    ring_bytes: u64,
    running: Option<Running>,
    pub distances: Distances,
}

/// Starts the worker program that was built in `folder`.
pub(crate) fn command(folder: &Path) -> Command {
    let mut command = Command::new(folder.join("foresee-worker"));
    crate::gpu::confine_cache(command.current_dir(folder), folder);
    command
}

impl Worker {
    pub fn new(folder: &Path, role: usize, on_gpu: bool) -> Result<Self, MeasureError> {
        let memory = || SharedMemory::new().map_err(MeasureError::io("make shared memory"));
        let inputs = memory()?;
        let outputs = memory()?;
        let distances = Distances::default();
        Ok(Self { folder: folder.into(), role, on_gpu, inputs, outputs, ring_bytes: 0, running: None, distances })
    }

    /// Has timed runs cycle through this many bytes of weights.
    pub fn set_ring(&mut self, bytes: u64) {
        self.ring_bytes = bytes;
        self.running.iter_mut().for_each(|running| running.ring_bytes = None);
    }

    /// Ends the process, if it has a GPU. The next command starts another.
    pub fn leave_gpu(&mut self) {
        self.running.take_if(|_| self.on_gpu);
    }

    /// Runs `job` once on inputs that `fill` writes, into poisoned outputs.
    pub fn run(&mut self, job: &Job, limit: Duration, mut fill: impl FnMut(usize, &mut [u8])) -> Attempt<Duration> {
        self.reserve(job)?;
        for (position, &(_, offset, bytes)) in
            job.arguments.iter().enumerate().filter(|(_, a)| a.0 != ArgumentKind::Output)
        {
            fill(position, &mut self.inputs.bytes[offset..][..bytes]);
        }
        self.outputs.bytes[..job.ends[1]].fill(POISON);
        let times = self.ask(&format!("c {}", job.command), 1, limit)?;
        let mut margins = self.spans(job).map(|(offset, bytes)| &self.outputs.bytes[offset + bytes..][..MARGIN]);
        if times.is_ok() && margins.any(|margin| margin != [POISON; MARGIN]) {
            return Ok(Err(Failure { kind: FailureKind::Wrong, detail: "it wrote past the end of an output".into() }));
        }
        Ok(times.map(|times| times[0]))
    }

    fn reserve(&mut self, job: &Job) -> Result<(), MeasureError> {
        let reserved = self.inputs.reserve(job.ends[0]).and_then(|()| self.outputs.reserve(job.ends[1]));
        reserved.map_err(MeasureError::io("grow shared memory"))
    }

    fn spans<'a>(&self, job: &'a Job) -> impl Iterator<Item = (usize, usize)> + use<'a> {
        job.arguments
            .iter()
            .filter(|argument| argument.0 == ArgumentKind::Output)
            .map(|&(_, offset, bytes)| (offset, bytes))
    }

    /// What the last [`run`](Self::run) of `job` wrote.
    pub fn output_bytes(&self, job: &Job) -> Vec<&[u8]> {
        self.spans(job).map(|(offset, bytes)| &self.outputs.bytes[offset..][..bytes]).collect()
    }

    pub fn outputs(&self, task: &Task, job: &Job) -> Vec<Tensor> {
        task.outputs()
            .zip(self.output_bytes(job))
            .map(|(stage, bytes)| Tensor::from_bytes(&stage.shape, stage.dtype, bytes))
            .collect()
    }

    /// Times one or two jobs of the task that ran last, in turns. `limit` is for one run.
    pub fn time(&mut self, jobs: &[&Job], rounds: usize, limit: Duration) -> Attempt<Vec<Duration>> {
        jobs.iter().try_for_each(|job| self.reserve(job))?;
        let listed: String = jobs.iter().map(|job| format!(" {}", job.command)).collect();
        let runs = rounds * jobs.len();
        self.ask(&format!("t {rounds} {}{listed}", jobs.len()), runs, limit * 2 + limit * runs as u32 / 4)
    }

    /// The time of a fixed piece of arithmetic on every thread.
    pub fn reference(&mut self) -> Result<Duration, MeasureError> {
        let times = self.ask("r", 7, HOUSEKEEPING_LIMIT)?.map_err(MeasureError::Worker)?;
        Ok(median(&times).unwrap_or_default())
    }

    /// The shortest time that the peak kernel takes in a few runs.
    pub fn peak(&mut self) -> Result<Duration, MeasureError> {
        let times = self.ask("p", 7, HOUSEKEEPING_LIMIT)?.map_err(MeasureError::Worker)?;
        Ok(times.into_iter().min().unwrap_or_default())
    }

    /// Reads how far apart the cores are just now. A GPU or a single thread has no distance.
    pub fn distance(&mut self) -> Result<Duration, MeasureError> {
        if self.on_gpu || self.role == 1 {
            return Ok(Duration::ZERO);
        }
        let reading = self.probe("e")?.into_iter().min().unwrap_or_default();
        self.distances.note(reading);
        Ok(reading)
    }

    /// The times of a few runs of one of a CPU's probes.
    pub fn probe(&mut self, command: &str) -> Result<Vec<Duration>, MeasureError> {
        self.ask(command, 7, HOUSEKEEPING_LIMIT)?.map_err(MeasureError::Worker)
    }

    fn start(&self) -> std::io::Result<Running> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = command(&self.folder);
        let files = [&self.inputs, &self.outputs].map(|memory| memory.share_with(&mut command).to_string());
        command.arg(self.role.to_string()).args(files).stderr(Stdio::null());
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        Ok(Running {
            process: Supervised::spawn(command)?,
            socket: BufReader::new(ours),
            mapped: (0, 0),
            ring_bytes: None,
        })
    }

    fn ask(&mut self, command: &str, replies: usize, limit: Duration) -> Attempt<Vec<Duration>> {
        let mut running = match self.running.take() {
            Some(running) => running,
            None => self.start().map_err(MeasureError::io("start the worker process"))?,
        };
        let sizes = (self.inputs.bytes.len(), self.outputs.bytes.len());
        if std::mem::replace(&mut running.mapped, sizes) != sizes {
            running
                .exchange(&format!("m {} {}", sizes.0, sizes.1), 0, HOUSEKEEPING_LIMIT)
                .map_err(MeasureError::Worker)?;
        }
        if running.ring_bytes.replace(self.ring_bytes).is_none() {
            running.exchange(&format!("w {}", self.ring_bytes), 0, HOUSEKEEPING_LIMIT).map_err(MeasureError::Worker)?;
        }
        let reply = running.exchange(command, replies, limit + LOADING_LIMIT * u32::from(self.on_gpu));
        self.running = reply.is_ok().then_some(running);
        // It was the kernel's fault only if the GPU works for a new process.
        if self.on_gpu && reply.is_err() && command != "r" {
            self.reference()?;
        }
        Ok(reply)
    }
}

impl Running {
    fn exchange(&mut self, command: &str, replies: usize, limit: Duration) -> Result<Vec<Duration>, Failure> {
        let crash = |detail: String| Failure { kind: FailureKind::Crash, detail };
        let mut line = String::new();
        let socket = self.socket.get_mut();
        let sent =
            socket.set_read_timeout(Some(limit)).and_then(|()| socket.write_all(format!("{command}\n").as_bytes()));
        // A process that has just ended may have said why.
        let sent = sent.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) });
        match sent.and_then(|()| self.socket.read_line(&mut line)) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                Err(Failure { kind: FailureKind::Timeout, detail: format!("still running after {limit:.1?}") })
            }
            Ok(_) if line.ends_with('\n') => {
                let times: Result<Vec<_>, _> =
                    line.split_whitespace().map(|word| word.parse().map(Duration::from_nanos)).collect();
                times
                    .ok()
                    .filter(|times| times.len() == replies)
                    .ok_or_else(|| crash(line.trim_matches(['!', ' ', '\n']).into()))
            }
            _ => {
                // A process that is already dead keeps its own status.
                let _ = self.process.child.kill();
                Err(crash(
                    self.process.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string()),
                ))
            }
        }
    }
}
