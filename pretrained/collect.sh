#!/usr/bin/env bash
# Measures the dataset of the shipped bundle into the folder $1. Run nothing else meanwhile. Running it again resumes.
set -euo pipefail
data=${1:?usage: collect.sh DATASET}
build() { foresee dataset build -o "$data" "$@"; }
repeat() { foresee dataset repeat "$data" "$@"; }

# The networks that the published figures hold out.
build --threads 2 --per-task 224 mobilenet_v2
build --threads 2 --per-task 320 resnet50
build --threads 2 --per-task 224 resnext50
build --threads 2 --per-task 224 bert_base
build --threads 2 --per-task 224 vit_huge

build --threads 2 --per-task 160 resnet18 mobilenet_v1
build --threads 2 --per-task 160 regnet_x_400mf
build --threads 2 --per-task 160 minilm pointnet dcgan
build --threads 2 --per-task 160 vit_base
build --threads 2 --per-task 160 resnet152_v2 --dim size=160
build --threads 2 --per-task 160 bert_large --dim sequence=96
build --threads 2 --per-task 128 efficientnet_b0 --dim size=192
build --threads 2 --per-task 128 squeezenet
build --threads 2 --per-task 128 unet --dim size=64
build --threads 2 --per-task 128 gpt2 --dim sequence=32
build --threads 2 --per-task 128 resnet3d_18 --dim size=32
build --threads 2 --per-task 160 resnet18 vit_base --dim batch=2 --dim size=112
build --threads 2 --per-task 160 mobilenet_v1 --dim batch=2 --dim size=160
build --threads 2 --per-task 160 regnet_x_400mf --dim batch=4 --dim size=128
build --threads 2 --per-task 160 minilm pointnet dcgan --dim batch=4 --dim sequence=50 --dim points=200 --dim size=32
build --threads 2 --per-task 160 minilm --dim sequence=384
build --threads 2 --per-task 160 roberta_large --dim sequence=16
build --threads 2 --per-task 160 roberta_large --dim sequence=200

# Other targets: 256-bit vectors, one thread, and 128-bit vectors on one thread.
build --threads 2 --isa avx2 --per-task 96 resnet18 mobilenet_v1 regnet_x_400mf minilm --dim size=160 --dim sequence=80
build --threads 1 --per-task 96 resnet18 minilm --dim size=96 --dim sequence=64
build --threads 1 --isa baseline --per-task 128 mobilenet_v2 bert_base --dim size=96 --dim sequence=16
build --threads 1 --isa baseline --per-task 120 resnet18 regnet_x_400mf --dim size=64
build --threads 1 --isa baseline --per-task 120 mobilenet_v1 squeezenet minilm --dim size=96 --dim sequence=24

# The fastest of hundreds of timings is partly luck, and every score is relative to it.
repeat --threads 2 --network resnet50 --network mobilenet_v2 --network resnext50 --network bert_base --network vit_huge
repeat --threads 1 --isa baseline --network mobilenet_v2 --network bert_base
