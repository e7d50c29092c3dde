#!/usr/bin/env bash
# Usage: run-gpu-tests.sh BUILD [PART...]
#
# Runs the tests that need a GPU, on device 0. The parts are threads, sliced, mps, hosts, fatal,
# recovery, verdicts, tune, huge and sanitizer; by default all run. One that fails does not stop the
# others. Nothing else should be using the GPU, since some tests count its free memory.
set -euo pipefail

if (($# < 1)); then
    echo "usage: $0 BUILD [threads|sliced|mps|hosts|fatal|recovery|verdicts|tune|huge|sanitizer]..." >&2
    exit 2
fi
build=$1
shift
parts=("$@")
((${#parts[@]} > 0)) || parts=(threads sliced mps hosts fatal recovery verdicts tune huge sanitizer)

limit_s=${GPU_TEST_LIMIT_S:-120}
conformance=("$build/tests/conformance/test_conformance" --gpu --limit "$limit_s")
test_cuda=$build/tests/cuda/test_cuda
diagnosis=$build/tests/cuda/diagnosis/test_gpu_diagnosis
failed=()
skipped=()

if ! nvidia-smi -L >/dev/null 2>&1; then
    echo "These tests need an NVIDIA GPU, and nvidia-smi finds none." >&2
    exit 1
fi

# MPS is reached through this folder, so no other MPS on the machine takes the tests as clients.
scratch=$(mktemp -d)
export CUDA_MPS_PIPE_DIRECTORY=$scratch CUDA_MPS_LOG_DIRECTORY=$scratch
mps_runs=false

stop_mps() {
    if $mps_runs; then
        echo quit | timeout 30 nvidia-cuda-mps-control || true
        mps_runs=false
    fi
}
trap 'stop_mps; rm -rf "$scratch"' EXIT

# try NAME COMMAND...
try() {
    local start=$SECONDS output=$scratch/output.$BASHPID
    if timeout --kill-after=5 $((limit_s + 10)) "${@:2}" >"$output" 2>&1; then
        printf 'ok    %3d s  %s\n' $((SECONDS - start)) "$1"
    else
        printf 'FAIL  %3d s  %s\n' $((SECONDS - start)) "$1"
        head -n 40 "$output"
        return 1
    fi
}

# check NAME COMMAND...
check() {
    try "$@" || failed+=("$1")
}

# Streams that share a hardware queue wait for each other, which ranks in threads must not.
part_threads() {
    local queues=(env CUDA_DEVICE_MAX_CONNECTIONS=32)
    check "one rank" "${conformance[@]}" --ranks 1 --quick
    check "3 threads" "${queues[@]}" "${conformance[@]}" --ranks 3 --threads
    check "5 threads, in slices" "${queues[@]}" PLAIT_ALGO=two-shot \
        "${conformance[@]}" --ranks 5 --threads --quick
    check "faults, order and memory in threads" "${queues[@]}" "$test_cuda" threads
}

part_sliced() {
    check "2 time-sliced processes" "${conformance[@]}" --ranks 2 --quick
    check "3 time-sliced processes" "${conformance[@]}" --ranks 3 --quick
    check "faults, order and memory, time-sliced" "$test_cuda" processes
}

# start_mps PART
start_mps() {
    if ! nvidia-cuda-mps-control -d; then
        skipped+=("$1: nvidia-cuda-mps-control did not start")
        return 1
    fi
    mps_runs=true
}

part_mps() {
    start_mps mps || return 0
    check "2 processes under MPS" "${conformance[@]}" --ranks 2
    check "8 processes under MPS" "${conformance[@]}" --ranks 8 --quick
    check "3 processes under MPS, through host memory" env PLAIT_CUDA_P2P_DISABLE=1 \
        "${conformance[@]}" --ranks 3 --quick
    check "4 processes under MPS, with stream waits and 3 blocks" \
        env PLAIT_CUDA_WAIT=stream PLAIT_CUDA_MAX_BLOCKS=3 "${conformance[@]}" --ranks 4 --quick
    check "the usual calls under MPS" "$test_cuda" usual
    check "faults, order and memory under MPS" "$test_cuda" processes
    check "buffers in place under MPS" "$test_cuda" loans
    check "late peers under MPS" "$test_cuda" ushers
    stop_mps
}

# The hosts are only named, and talk over loopback.
part_hosts() {
    check "3 threads, each a host" env CUDA_DEVICE_MAX_CONNECTIONS=32 PLAIT_SHM_DISABLE=1 \
        "${conformance[@]}" --ranks 3 --threads --quick
    check "hosts 001, time-sliced" "${conformance[@]}" --hosts 001 --quick \
        --only '@(plain_calls|in_place_*|all_pairs_*|a_group_mixes_*|graphs_*)'
    check "a kill and a trap across hosts" "$test_cuda" fatal_hosts
    start_mps hosts || return 0
    check "hosts 01 under MPS" "${conformance[@]}" --hosts 01 --thinning 4
    check "hosts 010202 under MPS" "${conformance[@]}" --hosts 010202 --quick
    check "hosts 0101 under MPS, exactly and through host memory" \
        env PLAIT_EXACT=1 PLAIT_CUDA_P2P_DISABLE=1 "${conformance[@]}" --hosts 0101 --quick
    check "36 ranks on 6 hosts" "${conformance[@]}" --quick \
        --hosts 012345012345012345012345012345012345 --only '@(plain_calls|all_pairs_*|the_largest_*)'
    check "faults, order and memory across hosts" "$test_cuda" hosts
    check "phases and trays" "$test_cuda" relay
    check "the same on uneven hosts" "$test_cuda" relay_uneven
    stop_mps
}

# Killing or trapping a client of MPS can take its other clients down.
part_fatal() {
    check "a kill and a trap, with stream waits" "$test_cuda" fatal
    check "a kill and a trap, spinning" env PLAIT_CUDA_WAIT=spin "$test_cuda" fatal
}

# Without MPS too.
part_recovery() {
    check "a kill and a shrink, with stream waits" "$test_cuda" recovery
    check "a kill and a shrink, spinning" env PLAIT_CUDA_WAIT=spin "$test_cuda" recovery
    check "a frozen rank is left out and taken back" "$test_cuda" eviction
}

# side_by_side SCENARIO...; one that ends in :spin has its kernels wait, and not its streams.
side_by_side() {
    local scenario processes=() names=("$@")
    for scenario in "$@"; do
        local wait=auto
        [[ $scenario != *:spin ]] || wait=spin
        try "$scenario" env PLAIT_CUDA_WAIT=$wait "$diagnosis" "${scenario%:spin}" &
        processes+=("$!")
    done
    for i in "${!processes[@]}"; do
        wait "${processes[i]}" || failed+=("${names[i]}")
    done
}

# Jobs that stall for half a minute run side by side, each in contexts of its own.
part_verdicts() {
    check "records, time-sliced" "$diagnosis" records
    check "failed kernels" "$diagnosis" '@(assertion|crash)_*'
    side_by_side stalled_{sum,sum:spin,send,across_hosts} healthy 'nvml_*' \
        absent_{from_replay:spin,sender,across_hosts} \
        deadlock_{of_groups,of_receives:spin,across_hosts}
    start_mps verdicts || return 0
    check "records under MPS" "$diagnosis" records
    check "slow kernels" "$diagnosis" 'slow_*'
    stop_mps
}

follows_its_table() {
    local table=$scratch/tuning.txt plait=$build/bin/plait
    "$plait" tune -np 2 --memory cuda --duration 10s --output "$table"
    PLAIT_TUNING=$table PLAIT_DEBUG=info "$plait" bench allreduce,reduce -np 2 --memory cuda \
        -b 1K -e 32M -f 8 2>&1 | grep "GPU buffers follow"
}

part_tune() {
    export build scratch
    export -f follows_its_table
    start_mps tune || return 0
    check "a table for 2 processes under MPS" bash -eo pipefail -c follows_its_table
    stop_mps
}

part_huge() {
    check "2^31 + 17 elements" "${conformance[@]}" --huge
}

# The sanitizer may run a process's kernels one at a time, so the ranks are processes.
part_sanitizer() {
    if ! command -v compute-sanitizer >/dev/null; then
        skipped+=("sanitizer: compute-sanitizer is not on PATH")
        return
    fi
    local cases='@(plain_calls|in_place_and_in_own_memory|odd_alignments|all_pairs_*)'
    for tool in memcheck racecheck synccheck; do
        local sanitizer=(compute-sanitizer --tool "$tool" --error-exitcode 1 --target-processes all
            --report-api-errors no)
        check "$tool, with stream waits" "${sanitizer[@]}" \
            "${conformance[@]}" --ranks 2 --quick --only "$cases"
        check "$tool, spinning" env PLAIT_CUDA_WAIT=spin PLAIT_ALGO=two-shot "${sanitizer[@]}" \
            "$test_cuda" few
        check "$tool, across hosts" "${sanitizer[@]}" \
            "${conformance[@]}" --hosts 010 --quick --only "$cases"
        if [[ $tool == memcheck ]]; then
            check "$tool, on calls that differ" env PLAIT_CUDA_WAIT=spin "${sanitizer[@]}" \
                "$test_cuda" processes '*_that_differ*'
            check "$tool, on calls that differ across hosts" "${sanitizer[@]}" \
                "$test_cuda" hosts '*_differs*'
            check "$tool, on phases" env PLAIT_CUDA_WAIT=spin "${sanitizer[@]}" \
                "$test_cuda" relay 'long_*'
        fi
    done
}

for part in "${parts[@]}"; do
    if ! declare -F "part_$part" >/dev/null; then
        echo "there is no part '$part'" >&2
        exit 2
    fi
    "part_$part"
done

((${#skipped[@]} == 0)) || printf 'skipped %s\n' "${skipped[@]}"
if ((${#failed[@]} > 0)); then
    printf 'failed: %s\n' "${failed[@]}" >&2
    exit 1
fi
if ((${#skipped[@]} > 0)); then
    echo "The GPU tests that ran passed, but some were skipped"
else
    echo "GPU tests passed"
fi
