#!/usr/bin/env bash
# Installs everything into .venv and runs the tests. With --quick, only those that need no Qualcomm
# library. With --lint, the linters run beside them. Other arguments go to pytest.
source "$(dirname "$0")/setup.sh"
source scripts/jobs.sh

lint=false
pytest_arguments=()
for argument in "$@"; do
  case $argument in
    --quick) pytest_arguments+=(-m "not qualcomm") ;;
    --lint) lint=true ;;
    *) pytest_arguments+=("$argument") ;;
  esac
done

apt_install libgmock-dev libgtest-dev
# uv installs ExecuTorch's 6 GB several times faster than pip does.
python -m pip install --quiet uv
uv pip install --quiet cmake ninja

# Jobs that pytest does not wait for run under nice, so that they take only spare CPU time.
start_job "The optimizer's C++ tests and example" nice -n 19 scripts/test_core.sh

# These two steps share a job, since only one apt-get can run at a time.
install_tools_and_test_runtime() {
  apt_install chromium
  scripts/test_runtime.sh
}
start_job "The runtime's C++ tests and example" install_tools_and_test_runtime
runtime_job=$job

echo "== Installing the Python packages, and building wavefold"
# The tests import little of the extras, so Python compiles those on first use. What wavefold itself
# imports is compiled now, since a test that limits the size of files would truncate its bytecode.
unset PYTHONDONTWRITEBYTECODE
uv pip install --quiet --compile-bytecode --requirements pyproject.toml
python -m compileall -q python/wavefold
uv pip install --quiet --requirements pyproject.toml --extra dev --extra torch
# CI builds from nothing each time, and -O1 compiles faster.
optimization=-O3
[ -z "${CI:-}" ] || optimization=-O1
uv pip install --quiet --no-deps --no-build-isolation --reinstall --editable . \
  --config-setting build-dir=build/python \
  --config-setting "cmake.define.CMAKE_CXX_FLAGS_RELEASE=$optimization -DNDEBUG"
cp build/python/_{core,runtime}.pyi python/wavefold/ # for mypy and editors
await_job "$runtime_job"

if $lint; then
  start_job "The linters" nice -n 19 scripts/lint.sh
fi
echo "== Python tests"
pytest --numprocesses "$cores" --dist worksteal --durations 15 "${pytest_arguments[@]}"
