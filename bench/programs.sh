#!/usr/bin/env bash
# Usage: programs.sh BUILD [PART...]
#
# Measures the tables of docs/performance.md that have a program of their own and need no GPU, and
# keeps what each prints in BUILD/comparison. By default all parts run, and one that fails does not
# stop the others. BUILD must have the tests, and .venv the package.
set -euo pipefail

all=(limit pytorch start verdicts recovery scale growth doctor dedup links plugin)
if (($# < 1)); then
    echo "usage: $0 BUILD [PART...], where the parts are: ${all[*]}" >&2
    exit 2
fi
build=$(realpath "$1")
shift
parts=("$@")
((${#parts[@]} > 0)) || parts=("${all[@]}")

cd "$(dirname "$0")/.."
python=.venv/bin/python

part_limit() {
    "$build/bin/plait" bench allreduce -np 2 -b 8 -e 128M -f 16 -N 9 -R 0,1 --place out --limit
}

part_pytorch() {
    .venv/bin/plait run -n 2 -- $python bench/pytorch.py collectives decoding ddp --rounds 3
}

# PyTorch's store warns of each client that has no name, and in this namespace none has.
part_start() {
    TORCH_CPP_LOG_LEVEL=ERROR unshare --net sh -c "ip link set lo up && $python bench/pytorch_start.py"
}

part_verdicts() {
    BUILD_UNDER_TEST=$build PYTHONPATH=tests $python tests/diagnosis/campaign.py
}

part_recovery() {
    $python bench/recovery.py --build "$build"
}

part_scale() {
    $python bench/large_jobs.py simulated --build "$build" &&
        $python bench/large_jobs.py real --build "$build"
}

part_growth() {
    $python bench/growth.py --build "$build"
}

part_doctor() {
    $python bench/doctor.py --build "$build" --runs 1
}

part_dedup() {
    $python bench/dedup.py scan calls --build "$build" --rounds 5
}

part_links() {
    $python bench/link_limit.py --build "$build"
}

part_plugin() {
    $python bench/plugin.py --build "$build"
}

for part in "${parts[@]}"; do
    if ! declare -F "part_$part" >/dev/null; then
        echo "there is no part '$part'; the parts are: ${all[*]}" >&2
        exit 2
    fi
done

mkdir -p "$build/comparison"
failed=()
for part in "${parts[@]}"; do
    echo "== $part"
    "part_$part" 2>&1 | tee "$build/comparison/$part.txt" || failed+=("$part")
done

if ((${#failed[@]} > 0)); then
    echo "failed: ${failed[*]}" >&2
    exit 1
fi
