#!/usr/bin/env bash
# Tests the C++ runtime under ASan and UBSan, and for aarch64 under qemu. With micromamba, it also
# builds the sessions on ONNX Runtime and the example, which the Python tests then run.
source "$(dirname "$0")/setup.sh"
source scripts/jobs.sh

ort=$PWD/build/onnxruntime
zlib=$PWD/build/zlib-aarch64 # Debian's would need a second architecture in dpkg.
if command -v micromamba >/dev/null; then
  [ -d "$ort" ] ||
    micromamba create --yes --quiet --prefix "$ort" -c conda-forge 'onnxruntime-cpp=1.24.*=*cpu'
  [ -d "$zlib" ] ||
    micromamba create --yes --quiet --prefix "$zlib" -c conda-forge --platform linux-aarch64 zlib
elif [ -n "${CI:-}" ]; then
  echo "CI needs micromamba, to fetch ONNX Runtime for the runtime's example; install it" >&2
  exit 1
fi
has_ort=OFF
[ ! -d "$ort" ] || has_ort=ON
apt_install g++-aarch64-linux-gnu googletest libgtest-dev qemu-user

build_and_test() {
  local folder=$1
  shift
  cmake -S runtime -B "$folder" -G Ninja --log-level=WARNING -Wno-deprecated -DCMAKE_BUILD_TYPE=Debug \
    -DWAVEFOLD_TESTS=ON "$@"
  cmake --build "$folder" -- --quiet
  ctest --test-dir "$folder" --output-on-failure --no-tests=error
}

test_for_aarch64() {
  build_and_test build/runtime-aarch64 -DCMAKE_CXX_FLAGS_DEBUG= -DCMAKE_SYSTEM_NAME=Linux \
    -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
    -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DWAVEFOLD_GTEST_SOURCES=/usr/src/googletest \
    -DZLIB_ROOT="$zlib" \
    -DCMAKE_CROSSCOMPILING_EMULATOR='qemu-aarch64;-L;/usr/aarch64-linux-gnu'
}

build_example() {
  cmake --install build/runtime --prefix build/runtime-installed >/dev/null
  # conda-forge's ONNX Runtime needs the newer libstdc++ that lies beside it.
  cmake -S examples/cpp -B build/runtime-example -G Ninja --log-level=WARNING \
    -DCMAKE_PREFIX_PATH="$PWD/build/runtime-installed;$ort" \
    -DCMAKE_CXX_FLAGS=-fsanitize=address,undefined \
    -DCMAKE_EXE_LINKER_FLAGS="-L'$ort/lib' -Wl,-rpath,'$ort/lib'"
  cmake --build build/runtime-example -- --quiet
}

# Side by side, since neither build has enough files to keep the cores busy.
start_job "The runtime for aarch64" test_for_aarch64
echo "== The runtime, under ASan and UBSan"
build_and_test build/runtime -DCMAKE_CXX_FLAGS_DEBUG=-g1 -DWAVEFOLD_SANITIZE=ON \
  -DWAVEFOLD_ORT=$has_ort -DCMAKE_PREFIX_PATH="$ort"
if [ $has_ort = ON ]; then
  build_example
else
  echo "There is no micromamba to fetch ONNX Runtime with, so the runtime's example is not built." >&2
fi
