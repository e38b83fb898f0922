#!/usr/bin/env bash
# Before a release: installs a wheel, an sdist and the last commit, each into a new environment,
# and runs the demo and the Piper command from an empty folder. Arguments choose among the three.
source "$(dirname "$0")/setup.sh"

project=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python -m pip install --quiet uv huggingface-hub
voice=$(python -c 'from huggingface_hub import hf_hub_download as download
print(download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"))')

[ $# -gt 0 ] || set -- wheel sdist git
for kind in "$@"; do
  echo "== $kind"
  if [ "$kind" = git ]; then
    package=git+file://$project
  else
    uv build --quiet "--$kind" --out-dir "$work/$kind/dist" "$project"
    package=$(echo "$work/$kind"/dist/wavefold-*)
  fi
  python -m venv "$work/$kind/environment"
  mkdir "$work/$kind/empty"
  (
    cd "$work/$kind/empty"
    ../environment/bin/pip install --quiet "$package"
    export WAVEFOLD_CACHE_DIR=$work/cache
    time ../environment/bin/wavefold demo
    time ../environment/bin/wavefold optimize "$voice" -o decoder.onnx \
      --inputs /Mul_7_output_0 --outputs /dec/Tanh_output_0 --shape /Mul_7_output_0=1,192,64
  )
done
