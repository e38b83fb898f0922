#!/usr/bin/env bash
# Tests the C++ runtime under ASan and UBSan, and for aarch64 under qemu. With micromamba, it also
# builds the C API, the Java classes and the examples, which the Python tests then run.
source "$(dirname "$0")/setup.sh"
source scripts/jobs.sh

ort=$PWD/build/onnxruntime
arm=$PWD/build/aarch64
if command -v micromamba >/dev/null; then
  [ -d "$ort" ] ||
    micromamba create --yes --quiet --prefix "$ort" -c conda-forge 'onnxruntime-cpp=1.24.*=*cpu'
elif [ -n "${CI:-}" ]; then
  echo "CI needs micromamba, to fetch ONNX Runtime for the runtime's example; install it" >&2
  exit 1
fi
has_ort=OFF
[ ! -d "$ort" ] || has_ort=ON
apt_install clang-14 googletest libc6-dev-arm64-cross libgcc-12-dev-arm64-cross libgtest-dev \
  libstdc++6-arm64-cross lld-14 qemu-user
command -v javac >/dev/null || apt_install default-jdk-headless
JAVA_HOME=$(dirname "$(dirname "$(readlink -f "$(command -v javac)")")")
export JAVA_HOME

build_and_test() {
  local folder=$1
  shift
  cmake -S runtime -B "$folder" -G Ninja --log-level=WARNING -Wno-deprecated -DCMAKE_BUILD_TYPE=Debug \
    -DWAVEFOLD_TESTS=ON "$@"
  cmake --build "$folder" -- --quiet
  ctest --test-dir "$folder" --output-on-failure --no-tests=error
}

# Debian's libc++ and zlib for aarch64 are only unpacked, since dpkg would need a second
# architecture to install them. ONNX Runtime's library comes from its wheel, in an AAR's layout.
fetch_for_aarch64() {
  local draft=$arm.draft deb
  rm -rf "$draft"
  mkdir -p "$draft"/{lists/partial,aar/jni/arm64-v8a}
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache="$draft"
    -o Dir::State::Lists="$draft/lists" -o Dir::State::status=/dev/null -o APT::Sandbox::User=root)
  "${apt[@]}" update
  (cd "$draft" && "${apt[@]}" download lib{c++,c++abi,unwind}-14-dev zlib1g-dev)
  for deb in "$draft"/*.deb; do dpkg-deb --extract "$deb" "$draft"; done
  if [ $has_ort = ON ]; then
    uv pip install --quiet --no-deps --python-platform aarch64-manylinux_2_34 \
      --target "$draft/wheel" onnxruntime
    cp "$draft"/wheel/onnxruntime/capi/libonnxruntime.so.* "$draft/aar/jni/arm64-v8a/libonnxruntime.so"
    ln -s libonnxruntime.so "$draft/aar/jni/arm64-v8a/libonnxruntime.so.1"
    cp -r "$ort/include/onnxruntime/core/session" "$draft/aar/headers"
  fi
  # qemu looks for every file under this root first, so the root holds an Arm cpuinfo: ONNX Runtime
  # crashes on the cpuinfo of an x86 machine.
  mkdir -p "$draft/root/proc"
  ln -s /usr/aarch64-linux-gnu/lib "$draft/root/lib"
  printf 'processor : %s\nFeatures : fp asimd\nCPU implementer : 0x41\nCPU architecture: 8\nCPU variant : 0x0\nCPU part : 0xd08\nCPU revision : 0\n\n' \
    $(seq 0 $(($(nproc --all) - 1))) >"$draft/root/proc/cpuinfo"
  mv "$draft" "$arm"
}

# Builds as Android's NDK does: with clang, lld and a static libc++.
test_for_aarch64() {
  [ -d "$arm" ] || fetch_for_aarch64
  local llvm=$arm/usr/lib/llvm-14 aar=
  [ ! -d "$arm/aar/headers" ] || aar=$arm/aar
  # The test of deep nesting is skipped, since it takes qemu 10 s and the native build runs it.
  GTEST_FILTER='-*Nesting*' CC="clang-14 --target=aarch64-linux-gnu" CFLAGS=-Qunused-arguments CXX="clang++-14 --target=aarch64-linux-gnu" \
    CXXFLAGS="-Qunused-arguments -nostdinc++ -isystem '$llvm/include/c++/v1'" \
    LDFLAGS="-fuse-ld=lld-14 -stdlib=libc++ -static-libstdc++ -L'$llvm/lib'" \
    build_and_test build/runtime-arm -DCMAKE_CXX_FLAGS_DEBUG= -DCMAKE_SYSTEM_NAME=Linux \
    -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DWAVEFOLD_GTEST_SOURCES=/usr/src/googletest/googletest \
    -DGOOGLETEST_VERSION=1 -DZLIB_INCLUDE_DIR="$arm/usr/include" \
    -DZLIB_LIBRARY="$arm/usr/lib/aarch64-linux-gnu/libz.a" \
    -DWAVEFOLD_ORT_AAR="$aar" -DWAVEFOLD_JNI=$has_ort \
    -DCMAKE_CROSSCOMPILING_EMULATOR="qemu-aarch64;-L;$arm/root"
}

build_examples() {
  cmake --install build/runtime --prefix build/runtime-installed >/dev/null
  # conda-forge's ONNX Runtime needs the newer libstdc++ that lies beside it.
  export CFLAGS=-fsanitize=address,undefined CXXFLAGS=-fsanitize=address,undefined
  export LDFLAGS="-L'$ort/lib' -Wl,-rpath,'$ort/lib'"
  build_example cpp build/runtime-example
  build_example c build/c-example
}

build_example() {
  cmake -S "examples/$1" -B "$2" -G Ninja --log-level=WARNING \
    -DCMAKE_PREFIX_PATH="$PWD/build/runtime-installed;$ort"
  cmake --build "$2" -- --quiet
}

# The two builds run in parallel, since neither has enough files to keep the cores busy.
start_job "The runtime for aarch64" test_for_aarch64
echo "== The runtime, under ASan and UBSan"
build_and_test build/runtime -DCMAKE_CXX_FLAGS_DEBUG=-g1 -DWAVEFOLD_SANITIZE=ON \
  -DWAVEFOLD_JNI=$has_ort -DCMAKE_PREFIX_PATH="$ort"
if [ $has_ort = ON ]; then
  build_examples
else
  echo "There is no micromamba to fetch ONNX Runtime with, so the runtime's example is not built." >&2
fi
