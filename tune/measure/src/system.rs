//! Every system call and system file that the standard library does not cover.
#![allow(unsafe_code, reason = "maps shared memory, and runs code between fork and exec")]

use memmap2::MmapMut;
use rustix::fs::Access;
use rustix::io::{FdFlags, fcntl_setfd};
use std::collections::HashSet;
use std::fs::{File, read_to_string};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

/// Flags that make a loadable library of kernels, which take the maths library from the process that loads them.
pub(crate) const KERNEL_LINK_FLAGS: &[&str] = if cfg!(target_os = "macos") {
    &["-shared", "-fPIC", "-undefined", "dynamic_lookup"]
} else {
    &["-shared", "-fPIC", "-nostdlib", "-fno-asynchronous-unwind-tables", "-fno-stack-protector"]
};

/// Flags that link the worker, with the maths library kept although only kernels call it.
pub(crate) const WORKER_LINK_FLAGS: &[&str] =
    if cfg!(target_os = "macos") { &[] } else { &["-Wl,--no-as-needed", "-lpthread", "-ldl", "-lm"] };

/// Memory that a child process can map too. It only grows.
pub(crate) struct SharedMemory {
    file: File,
    pub bytes: MmapMut,
}

impl SharedMemory {
    pub fn new() -> io::Result<Self> {
        let file = anonymous_file()?;
        Ok(Self { bytes: Self::map(&file, 1 << 16)?, file })
    }

    fn map(file: &File, size: usize) -> io::Result<MmapMut> {
        file.set_len(size as u64)?;
        // SAFETY: the file has no name, and the one child that shares it writes only while we wait for its reply.
        unsafe { MmapMut::map_mut(file) }
    }

    pub fn reserve(&mut self, size: usize) -> io::Result<()> {
        if size > self.bytes.len() {
            self.bytes = Self::map(&self.file, size.next_multiple_of(1 << 20))?;
        }
        Ok(())
    }

    /// Lets the process that `command` starts inherit the file, and returns its number there.
    pub fn share_with(&self, command: &mut Command) -> RawFd {
        let descriptor = self.file.as_raw_fd();
        // SAFETY: `fcntl` is safe to call between fork and exec, and the closure allocates nothing. A worker keeps its
        // memory, and so the descriptor, open while it starts its process.
        unsafe {
            command.pre_exec(move || Ok(fcntl_setfd(BorrowedFd::borrow_raw(descriptor), FdFlags::empty())?));
        }
        descriptor
    }
}

/// On Linux a file in memory, whose pages are never written to a disk while something is being timed.
#[cfg(target_os = "linux")]
fn anonymous_file() -> io::Result<File> {
    // Some sandboxes forbid the call.
    rustix::fs::memfd_create("foresee", rustix::fs::MemfdFlags::CLOEXEC)
        .map(File::from)
        .or_else(|_| tempfile::tempfile())
}

#[cfg(not(target_os = "linux"))]
fn anonymous_file() -> io::Result<File> {
    tempfile::tempfile()
}

/// Whether this process may run the file at `path`, which the options of its mount decide too.
pub(crate) fn may_execute(path: &Path) -> bool {
    rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

/// What this machine is called on its network.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// This machine's memory in bytes, however little of it this process may use.
#[cfg(target_os = "linux")]
pub(crate) fn physical_memory() -> Option<u64> {
    let info = rustix::system::sysinfo();
    u64::try_from(u128::from(info.totalram) * u128::from(info.mem_unit)).ok().filter(|&bytes| bytes > 0)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn physical_memory() -> Option<u64> {
    sysctl("hw.memsize")?.parse().ok()
}

fn sysctl(name: &str) -> Option<String> {
    let output = cfg!(target_os = "macos").then(|| Command::new("sysctl").args(["-n", name]).output().ok())??;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

fn field(file: &str, name: &str) -> Option<String> {
    let text = read_to_string(file).ok()?;
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(key, _)| key.trim() == name)
        .map(|pair| pair.1.trim().into())
}

pub(crate) fn cpu_name() -> Option<String> {
    field("/proc/cpuinfo", "model name")
        .or_else(|| Some(format!("Arm part {}", field("/proc/cpuinfo", "CPU part")?)))
        .or_else(|| sysctl("machdep.cpu.brand_string"))
}

/// The size of the first CPU's data cache at `level`.
pub(crate) fn cache_bytes(level: u8) -> Option<u64> {
    let listed = (0..8).find_map(|index| {
        let read = |name| read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{name}")).ok();
        let wanted = read("level")?.trim() == level.to_string() && read("type")?.trim() != "Instruction";
        Some(read("size").filter(|_| wanted)?.trim().strip_suffix('K')?.parse::<u64>().ok()? << 10)
    });
    let named = || sysctl(&format!("hw.l{level}{}cachesize", if level == 1 { "d" } else { "" }))?.parse().ok();
    listed.or_else(named).filter(|&bytes| bytes > 0)
}

/// The physical cores that the CPUs of this process's mask belong to.
pub(crate) fn physical_cores() -> Option<usize> {
    let Some(mask) = field("/proc/self/status", "Cpus_allowed_list") else {
        return sysctl("hw.physicalcpu")?.parse().ok();
    };
    let mut cores = HashSet::new();
    for range in mask.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        for cpu in first.parse::<usize>().ok()?..=last.parse().ok()? {
            cores
                .extend(read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")).ok());
        }
    }
    Some(cores.len()).filter(|&count| count > 0)
}
