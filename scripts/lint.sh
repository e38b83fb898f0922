#!/usr/bin/env bash
# Runs the formatters' checks, the linters and the type checker. Run scripts/test.sh once first.
source "$(dirname "$0")/setup.sh"
source scripts/jobs.sh

check_format() {
  ruff format --check --quiet
  git ls-files -z '*.c' '*.cpp' '*.h' | xargs -0 clang-format --dry-run --Werror
}
start_job "ruff format and clang-format" check_format
start_job "ruff check" ruff check --quiet
start_job mypy mypy

echo "== clang-tidy"
has_ort=OFF
[ ! -d build/onnxruntime ] || has_ort=ON
cmake -S . -B build/lint -G Ninja --log-level=WARNING -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
  -DWAVEFOLD_PYTHON=ON -DWAVEFOLD_TESTS=ON -DPython_EXECUTABLE="$(command -v python)" \
  -DWAVEFOLD_RUNTIME=ON -DWAVEFOLD_JNI=$has_ort -DCMAKE_PREFIX_PATH="$PWD/build/onnxruntime"
{
  # Sources that are compiled in a unity build are checked through its unity files.
  printf '%s\0' build/lint/{CMakeFiles/{wavefold,wavefold_quantize,_core},runtime/CMakeFiles/wavefold_runtime}.dir/Unity/*.cxx
  git ls-files -z '*.cpp' ':!src' ':!runtime/src' ':!runtime/ort' ':!runtime/c' ':!runtime/java' \
    ':(exclude,glob)python/bindings/*.cpp'
  if [ $has_ort = ON ]; then
    printf '%s\0' build/lint/runtime/CMakeFiles/wavefold_{runtime_ort,c,jni}.dir/Unity/*.cxx
    git ls-files -z 'runtime/*.c'
  fi
} | xargs -0 -n 1 -P "$cores" clang-tidy --quiet -p build/lint --config-file .clang-tidy \
  --extra-arg="-I$PWD/include" --extra-arg="-I$PWD/runtime/include" # for the examples
