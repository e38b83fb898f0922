#!/usr/bin/env bash
# Tests the C++ optimizer under ASan and UBSan, and runs its example against the installed CMake
# package. Run scripts/test.sh once first.
source "$(dirname "$0")/setup.sh"

cmake -S . -B build/sanitize -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Debug \
  -DCMAKE_CXX_FLAGS_DEBUG=-g1 -DWAVEFOLD_TESTS=ON -DWAVEFOLD_SANITIZE=ON -DWAVEFOLD_RUNTIME=OFF
cmake --build build/sanitize -- --quiet
ctest --test-dir build/sanitize --parallel "$cores" --output-on-failure --no-tests=error

cmake --install build/sanitize --prefix build/installed >/dev/null
cmake -S examples/cpp -B build/example -G Ninja --log-level=WARNING \
  -DCMAKE_PREFIX_PATH="$PWD/build/installed" -DCMAKE_CXX_FLAGS=-fsanitize=address,undefined
cmake --build build/example -- --quiet
build/example/optimize_layer
