# Installs what the checks need, and gives them a folder `$work`. It is sourced from the repository's root.
install_packages() {
  dpkg -s "$@" >/dev/null 2>&1 && return
  local as_root
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update -qq
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@"
}
# The three mostly wait for the network, so they run side by side.
[ -d .venv ] || python3 -m venv .venv
.venv/bin/pip install -q -r .ci/requirements.txt &
python_packages=$!
cargo fetch --locked --quiet --target "$(rustc --print host-tuple)" &
crates=$!
# ONNX Runtime's wheel has its library but no headers, which the provider's test in C needs.
headers=$PWD/.venv/onnxruntime-cpp
export ONNXRUNTIME_INCLUDE=$headers/include/onnxruntime/core/session
if [ ! -d "$headers" ] && command -v micromamba >/dev/null; then
  micromamba create -q -y -p "$headers" -c conda-forge --no-deps 'onnxruntime-cpp=1.24.2=*cpu'
fi
install_packages chromium clang gcc-aarch64-linux-gnu libc6-dev-arm64-cross libclang-rt-dev procps qemu-user \
  ocl-icd-libopencl1 oclgrind opencl-c-headers pocl-opencl-icd nats-server openssl z3
wait "$python_packages"
wait "$crates"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
packages=$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
export PATH="$work/bin:$PWD/.venv/bin:$PATH" FORESEE_XGBOOST="$packages/xgboost/lib/libxgboost.so"
export LD_LIBRARY_PATH="$packages/nvidia/cuda_nvrtc/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
