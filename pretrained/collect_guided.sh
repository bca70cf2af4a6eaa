#!/usr/bin/env bash
# Measures a further processor into the folder $1, guided by the bundle $2. Run nothing else meanwhile. Running it again
# resumes. It leaves out the networks that the published figures hold out, and the bundle must have done so too.
set -euo pipefail
data=${1:?usage: collect_guided.sh DATASET BUNDLE}
bundle=${2:?usage: collect_guided.sh DATASET BUNDLE}
build() { foresee dataset build -o "$data" --cost-model "$bundle" --threads 2 --per-task 96 "$@"; }

build mobilenet_v1 resnet18 minilm
build efficientnet_b0 --dim size=192
build resnet152_v2 --dim size=192
build bert_large --dim sequence=96
build vit_base --dim size=160
build mobilenet_v1 regnet_x_400mf --dim size=160
build squeezenet dcgan
