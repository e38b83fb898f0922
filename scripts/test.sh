#!/usr/bin/env bash
# Installs everything into .venv and runs the tests. With --quick, only those that need no Qualcomm
# library. Other arguments go to pytest.
source "$(dirname "$0")/setup.sh"

tier=full
if [ "${1:-}" = --quick ]; then
  tier=quick
  shift
fi

apt_install chromium espeak-ng libgmock-dev libgtest-dev
# uv installs ExecuTorch's 6 GB several times faster than pip does.
python -m pip install --quiet uv
uv pip install --quiet --compile-bytecode --requirements pyproject.toml --extra dev --extra torch
uv pip install --quiet --no-deps --no-build-isolation --reinstall \
  --config-setting build-dir=build/python --editable .
cp build/python/_{core,runtime}.pyi python/wavefold/ # for mypy and editors

echo "== C++ tests, under ASan and UBSan"
cmake -S . -B build/sanitize -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Debug \
  -DCMAKE_CXX_FLAGS_DEBUG=-g1 -DWAVEFOLD_TESTS=ON -DWAVEFOLD_SANITIZE=ON -DWAVEFOLD_RUNTIME=OFF
cmake --build build/sanitize -- --quiet
ctest --test-dir build/sanitize --parallel "$cores" --output-on-failure

echo "== The C++ example, against the installed CMake package"
cmake --install build/sanitize --prefix build/installed >/dev/null
cmake -S examples/cpp -B build/example -G Ninja --log-level=WARNING \
  -DCMAKE_PREFIX_PATH="$PWD/build/installed" -DCMAKE_CXX_FLAGS=-fsanitize=address,undefined
cmake --build build/example -- --quiet
build/example/optimize_layer

scripts/test_runtime.sh

# In one run, so that no core waits for the other at the end of a tier.
echo "== Python tests, $tier"
[ "$tier" = full ] || set -- -m "not qualcomm" "$@"
pytest --numprocesses "$cores" --dist loadfile --no-loadscope-reorder --durations 15 "$@"
