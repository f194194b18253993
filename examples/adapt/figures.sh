#!/usr/bin/env bash
# Measures the figures in docs/adapting.md. Needs Python with NumPy and Pillow.
# Usage: figures.sh DATA WORK [PROGRAMS], where DATA holds `digits` and `steel` and WORK is a new folder.
set -euo pipefail
data=$1 work=$2 programs=${3:-target/release/examples}
mkdir "$work"

# adapt NAME MODEL TARGET TRUTH [FLAG…]
adapt() {
    echo "== $1"
    local start=$SECONDS
    "$programs/adapt" --classifier "$2" --target "$3" --truth "$4" --out "$work/$1.safetensors" --report "$work/$1.html" \
        "${@:5}" || echo "No model was written"
    echo "Seconds             $((SECONDS - start)), with the scoring"
}

# mix NAME FOLDER MOST OTHERS: the first MOST images of red_iron, and the first OTHERS of each other class.
mix() {
    mkdir "$work/$1"
    for class in "$2"/*/; do
        local images=("$class"*) count=$4
        [[ $class == */red_iron/ ]] && count=$3
        ((count == 0)) || cp "${images[@]:0:count}" "$(mktemp -d "$work/$1/XXXX")"
    done
}

for pair in mnist:usps usps:mnist; do
    from=${pair%:*} to=${pair#*:}
    "$programs/monitor" train "$data/digits/$from/train" --preset fast --out "$work/$from"
    adapt "$from-to-$to" "$work/$from" "$data/digits/$to/val" "$data/digits/$to/test"
done

"$programs/monitor" train "$data/steel/train" --out "$work/steel"
python "$(dirname "$0")/second_camera.py" "$data/steel" "$work/second"
adapt second-camera "$work/steel" "$work/second/val" "$work/second/test"
adapt no-shift "$work/steel" "$data/steel/val" "$data/steel/test"
# `val` has too few images of one class, so these targets come from `test`. Their labels are used only to mix them.
for camera in "$data/steel" "$work/second"; do
    name=$(basename "$camera")
    mix "$name-unequal" "$camera/test" 200 10
    mix "$name-one-class" "$camera/test" 140 0
    adapt "$name-unequal" "$work/steel" "$work/$name-unequal" "$camera/test"
    adapt "$name-one-class" "$work/steel" "$work/$name-one-class" "$camera/test"
done
