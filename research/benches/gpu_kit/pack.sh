#!/usr/bin/env bash
# Puts the compressed binary into .kit/, and checks that the checkout with it fits the limit of 64 MiB.
#
#   pack.sh [BINARY]      without one, it builds the release
set -euo pipefail
binary=${1:+$(realpath "$1")}
cd "$(dirname "$0")/../../.."
if [ -z "$binary" ]; then
  cargo build --locked --release --bin foresee
  binary=${CARGO_TARGET_DIR:-target}/release/foresee
fi
mkdir -p .kit
strip -o .kit/foresee "$binary"
xz --force -2 .kit/foresee

bytes=$({ git ls-files -z --cached --others --exclude-standard; printf '.kit/foresee.xz\0'; } |
  du --bytes --total --files0-from=- | tail -n 1 | cut -f 1)
echo "the checkout and .kit/ have $((bytes >> 20)) of 64 MiB"
[ "$bytes" -le $((64 << 20)) ]
