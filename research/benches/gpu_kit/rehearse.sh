#!/usr/bin/env bash
# Runs every stage of the kit at small sizes: in a copy of what would travel, with no network, and each on a bare folder.
# The stand-in driver runs the kernels on the CPU, and the real NVRTC 13 compiles each of them too.
#
#   rehearse.sh WORK [BINARY]
#
# It needs a `python3` with NumPy and PyTorch, which runs on the CPU. STAGES names fewer stages.
set -euo pipefail
work=$(realpath -m "${1:?usage: rehearse.sh WORK [BINARY]}")
here=$(dirname "$0")
"$here/pack.sh" "${@:2}"
cd "$here/../.."
mkdir -p "$work/copy"
{ git ls-files -z --cached --others --exclude-standard; printf '.kit\0'; } | tar -c --null -T - | tar -x -C "$work/copy"
[ -d "$work/nvrtc" ] || python3 -m pip install -q --target "$work/nvrtc" 'nvidia-cuda-nvrtc==13.0.*'
sh tests/cuda_on_cpu/install.sh "$work/driver"

nvrtc=$work/nvrtc/nvidia/cu13/lib
export LD_LIBRARY_PATH=$work/driver:$nvrtc FORESEE_NVRTC=$work/driver/libnvrtc.so.13
export FAKE_FOLDER=$work/driver FAKE_REAL_NVRTC=$nvrtc/libnvrtc.so.13 FAKE_CAPABILITY=90 FAKE_EXCLUSIVE=1
export PATH=$work/copy/tests/cuda_on_cpu:$PATH
cd "$work/copy"
for stage in ${STAGES:-results dataset training networks}; do
  rm -rf "$work/$stage"
  unshare --map-current-user --net python3 research/benches/gpu_kit/run.py "$stage" --out "$work/$stage" --rehearsal
  [ "$(find "$work/$stage" -type f | wc -l)" -le 8 ] && [ -z "$(find "$work/$stage" -size +16M)" ] || exit 1
done
