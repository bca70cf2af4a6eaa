//! A stand-in for NVIDIA's driver and NVRTC, which runs CUDA C on the CPU. `driver.c` describes it.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

/// Builds it in `folder`.
pub fn install(folder: &Path) {
    std::fs::create_dir_all(folder).unwrap();
    std::fs::write(folder.join("driver.c"), include_str!("driver.c")).unwrap();
    std::fs::write(folder.join("kernels.h"), include_str!("kernels.h")).unwrap();
    let header = format!("-DKERNELS_HEADER={:?}", folder.join("kernels.h"));
    let arguments = ["-w", "-shared", "-fPIC", &header, "driver.c", "-o", "libcuda.so.1", "-ldl"];
    assert!(Command::new("gcc").args(arguments).current_dir(folder).status().unwrap().success());
    std::fs::copy(folder.join("libcuda.so.1"), folder.join("libnvrtc.so")).unwrap();
}

/// What has a process find the one in `folder`.
pub fn environment(folder: &Path) -> [(&'static str, OsString); 2] {
    ["LD_LIBRARY_PATH", "FAKE_FOLDER"].map(|name| (name, folder.into()))
}
