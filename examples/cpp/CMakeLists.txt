# cmake -S examples/cpp -B build/example -DCMAKE_PREFIX_PATH=WHERE_WAVEFOLD_IS_INSTALLED
cmake_minimum_required(VERSION 3.20)
project(optimize_layer LANGUAGES CXX)

find_package(wavefold 0.1 REQUIRED)
add_executable(optimize_layer optimize_layer.cpp)
target_link_libraries(optimize_layer PRIVATE wavefold::wavefold)
