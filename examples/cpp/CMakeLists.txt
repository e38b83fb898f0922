# cmake -S examples/cpp -B build/example -DCMAKE_PREFIX_PATH=WHERE_WAVEFOLD_IS_INSTALLED
cmake_minimum_required(VERSION 3.20)
project(wavefold_examples LANGUAGES CXX)

# The optimizer and the runtime may be installed separately.
find_package(wavefold 0.1 REQUIRED)
if(TARGET wavefold::wavefold)
  add_executable(optimize_layer optimize_layer.cpp)
  target_link_libraries(optimize_layer PRIVATE wavefold::wavefold)
endif()
if(TARGET wavefold::runtime_ort)
  add_executable(run_package run_package.cpp)
  target_link_libraries(run_package PRIVATE wavefold::runtime_ort)
endif()
