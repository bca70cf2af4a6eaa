#!/usr/bin/env bash
# Tunes networks from the bundle $2, and adds their records to the folder $1. Run nothing else meanwhile. Running it again
# resumes. It leaves out the networks that the published figures hold out, and the bundle must have done so too.
set -euo pipefail
data=${1:?usage: collect_tuned.sh DATASET BUNDLE}
bundle=${2:?usage: collect_tuned.sh DATASET BUNDLE}
tune() {
  local time=$1 out=$data.runs/$2
  shift
  [ -e "$out.done" ] && return
  # Each run also learns from those before it.
  local experience=()
  [ -d "$data" ] && experience=(--experience "$data")
  foresee tune "$@" --time "$time" --threads 2 --cost-model "$bundle" "${experience[@]}" -o "$out"
  foresee dataset merge "$out" -o "$data"
  touch "$out.done"
}

tune 150s mobilenet_v1
tune 210s efficientnet_b0
tune 120s resnet18 --dim size=256
tune 240s resnet152_v2 --dim size=192
tune 90s regnet_x_400mf
tune 90s minilm
tune 150s vit_base --dim size=160
tune 150s bert_large
rm -r "$data.runs"
