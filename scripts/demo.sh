#!/usr/bin/env bash
# Usage: demo.sh BUILD_DIR
#
# All-reduce between two processes, on host buffers and, where there is a GPU, on GPU buffers.
set -euo pipefail

build=$1

allreduce() {
    local command=("$build/bin/plait" bench allreduce -np 2 -b 8 -e 64M -f 2 "$@")
    printf '\n$ %s\n' "${command[*]}"
    "${command[@]}"
}

allreduce
if [[ ${CUDA_VISIBLE_DEVICES-all} == "" || $(nvidia-smi -L 2>/dev/null) != *"GPU "* ]]; then
    printf '\nNo GPU rows: there is no GPU here.\n'
elif ! grep -q '^PLAIT_CUDA_FOUND:INTERNAL=\(ON\|TRUE\|1\)$' "$build/CMakeCache.txt"; then
    printf '\nNo GPU rows: this build has no CUDA engine. It needs nvcc on PATH, and CUDA=ON.\n'
else
    allreduce --memory cuda
fi
