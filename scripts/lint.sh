#!/usr/bin/env bash
# Runs the formatters' checks, the linters and the type checker. Run scripts/test.sh once first.
source "$(dirname "$0")/setup.sh"

echo "== ruff and mypy"
ruff format --check --quiet
ruff check --quiet
mypy

echo "== clang-format and clang-tidy"
git ls-files -z '*.cpp' '*.h' | xargs -0 clang-format --dry-run --Werror
cmake -S . -B build/lint -G Ninja --log-level=WARNING -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
  -DWAVEFOLD_PYTHON=ON -DWAVEFOLD_TESTS=ON -DPython_EXECUTABLE="$(command -v python)"
git ls-files -z '*.cpp' | xargs -0 -n 1 -P "$cores" clang-tidy --quiet -p build/lint
