#!/usr/bin/env bash
# Installs wavefold into .venv and runs its demo.
source "$(dirname "$0")/setup.sh"

echo "Building and installing wavefold, which takes a few minutes the first time."
python -m pip install --quiet --config-settings build-dir=build/wheel .
wavefold demo
echo "To use wavefold in this shell: source $PWD/.venv/bin/activate"
