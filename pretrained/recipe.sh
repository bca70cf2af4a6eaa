#!/usr/bin/env bash
# Makes the shipped dataset and bundle. Run nothing else meanwhile. The same command resumes.
#
#   recipe.sh DATASET WORK [STAGE...]
#
# WORK is a folder for what is not shipped. The stages are the functions called stage_*; by default all run, in order.
set -euo pipefail
usage="usage: recipe.sh DATASET WORK [STAGE...]"
data=${1:?$usage}
work=${2:?$usage}
shift 2
here=$(dirname "$0")
held_out=(--hold-out={resnet50,mobilenet_v2,resnext50,bert_base,vit_huge})

build() { foresee dataset build -o "$data" "$@"; }

# The bundle that guides the searches. It holds out the networks of the published scores, so that they do not leak.
train_guide() { [ -d "$work/guide" ] || foresee train "$data" --machine all "${held_out[@]}" -o "$work/guide"; }
guided() {
  train_guide
  build --cost-model "$work/guide" --threads 2 "$@"
}

tune() {
  local time=$1 out=$work/tuned/$2
  shift
  [ -e "$out.done" ] && return
  train_guide
  foresee tune "$@" --time "$time" --threads 2 --cost-model "$work/guide" -o "$out"
  foresee dataset merge "$out" -o "$data"
  touch "$out.done"
}

# The built-in networks, with no model to start from.
stage_builtin() {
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
}

# Some of them again with mostly searched programs. This is for a second processor: on the first, most are full already.
stage_guided() {
  guided --per-task 96 mobilenet_v1 resnet18 minilm
  guided --per-task 96 efficientnet_b0 --dim size=192
  guided --per-task 96 resnet152_v2 --dim size=192
  guided --per-task 96 bert_large --dim sequence=96
  guided --per-task 96 vit_base --dim size=160
  guided --per-task 96 mobilenet_v1 regnet_x_400mf --dim size=160
  guided --per-task 96 squeezenet dcgan
}

# The records of ordinary tuning runs teach the models to tell good programs apart.
stage_tuned() {
  tune 150s mobilenet_v1
  tune 210s efficientnet_b0
  tune 120s resnet18 --dim size=256
  tune 240s resnet152_v2 --dim size=192
  tune 90s regnet_x_400mf
  tune 90s minilm
  tune 150s vit_base --dim size=160
  tune 150s bert_large
}

# Published models. Their graphs are as exporters write them, with masks, caches and positions.
stage_published() {
  local at=$work/models
  [ -d "$at/smollm2" ] || "$here/real_models.py" "$at"
  published() { guided --per-task 16 "$@"; }
  image() { published "$1=$at/$1/model.onnx" --dim num_channels=3 --dim height="$2" --dim width="$3"; }
  decoders() {
    published {distilgpt2="$at"/distilgpt2,smollm2="$at"/smollm2}/model.onnx --dim sequence_length="$1" \
      --dim past_sequence_length="$2" --dim "past_sequence_length + sequence_length=$(($1 + $2))"
  }
  image timm_resnet18 176 176
  image timm_resnet50 176 176
  image detr 256 320
  image dinov2 224 224
  published all_minilm="$at/minilm/model.onnx" --dim sequence_length=21 --dim sequence_length=256
  published wav2vec2="$at/wav2vec2/model.onnx" --dim sequence_length=16000
  published whisper_encoder="$at/whisper/encoder_model.onnx"
  published whisper_decoder="$at/whisper/decoder_with_past_model.onnx" --dim decoder_sequence_length=1 \
    --dim past_decoder_sequence_length=20 --dim encoder_sequence_length=1500
  published t5_encoder="$at/t5/encoder_model.onnx" t5_decoder="$at/t5/decoder_with_past_model.onnx" \
    --dim encoder_sequence_length=60 --dim decoder_sequence_length=1 --dim past_decoder_sequence_length=15
  decoders 1 99
  decoders 40 8
}

stage_generated() { guided --generate 1350 --per-task 8; }

stage_processor() {
  train_guide
  foresee dataset contribute --cost-model "$work/guide" -o "$data"
}

# A minute on each network, with a bundle that has seen neither it nor the Zen 5, shows the models their own mistakes.
stage_minutes() {
  local network at
  for network in resnet50 mobilenet_v2 resnext50 bert_base vit_base squeezenet \
    mobilenet_v1 minilm resnet18 efficientnet_b0 regnet_x_400mf gpt2; do
    at=$work/minutes/$network
    [ -e "$at/done" ] && continue
    foresee train "$data" --machine all --hold-out "$network" --hold-out-machine f181c8 -o "$at/bundle"
    foresee tune "$network" --time 60s --threads 2 --cost-model "$at/bundle" -o "$at/out"
    foresee dataset merge "$at/out" -o "$data"
    touch "$at/done"
  done
}

# Quantized files and bf16: a few programs of each task, and then the minute's tuning of the benchmark. They stay in a
# dataset of their own too, for `number_types.py`.
stage_low_precision() {
  local at=$work/models own=$work/low_precision benches=$here/../research/benches tuned
  local image=(--dim pixel_values:1=3 --dim pixel_values:2=224 --dim pixel_values:3=224) text=(--dim sequence_length=128)
  [ -e "$at/smollm2/nibbles.onnx" ] || "$benches/quantized_exports.py" "$at"
  few() { foresee dataset build -o "$own/data" --threads 2 --per-task 20 "$@"; }
  few {resnet18_int8="$at"/timm_resnet18,resnet50_int8="$at"/timm_resnet50,mobilenet_v2_int8="$at"/mobilenet_v2}/qdq.onnx \
    {minilm_int8="$at"/minilm,bert_base_int8="$at"/bert_base}/quantized.onnx "${image[@]}" "${text[@]}"
  few {resnet50_bf16="$at"/timm_resnet50,minilm_bf16="$at"/minilm,bert_base_bf16="$at"/bert_base}/model.onnx \
    "${image[@]}" "${text[@]}" --precision bf16
  [ -e "$own/tuned/bert_base_bf16.row.json" ] || "$benches/low_precision.py" "$at" --work "$own/tuned"
  for tuned in "$own"/tuned/*/; do foresee dataset merge "$tuned" -o "$own/data"; done
  foresee dataset merge "$own/data" -o "$data"
}

# Attention as one task: a few fixed sizes, and short tunings for ranges, which also bring programs at small sizes.
stage_attention() {
  local at=$work/attention shape
  mkdir -p "$at"
  "$here/attention.py" "$at"
  build --threads 2 --per-task 40 "$at/masked_attention.onnx" --dim batch=1 --dim heads=8 --dim keys=300 \
    --dim queries=1 --dim queries=200 --dim width=32 --dim width=80
  build --threads 2 --per-task 40 "$at/plain_attention.onnx" --dim batch=1 --dim heads=4 --dim keys=700 \
    --dim queries=6 --dim queries=450 --dim width=64
  for shape in "masked 16 32" "plain 10 64" "masked 5 128"; do
    set -- $shape
    [ -e "$at/$3.done" ] && continue
    foresee tune "$at/$1_attention.onnx" --dim heads="$2" --dim width="$3" --dim batch=1..3 --dim queries=1..400 \
      --dim keys=1..600 --trials 160 --threads 2 -o "$at/$3"
    foresee dataset merge "$at/$3" -o "$data"
    touch "$at/$3.done"
  done
}

# `cargo install --locked --path .` then embeds both.
stage_bundle() {
  foresee train "$data" --machine all -o "$here/bundle"
  foresee study prices "$data" --bundle "$here/bundle" -o "$here/prices.json"
  "$here/machines.py" "$data" "$here/machines"
}

[ $# -gt 0 ] || set -- builtin guided tuned published generated processor minutes low_precision attention bundle
for stage in "$@"; do "stage_$stage"; done
