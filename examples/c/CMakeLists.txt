# cmake -S examples/c -B build/c-example -DCMAKE_PREFIX_PATH=WHERE_WAVEFOLD_IS_INSTALLED
cmake_minimum_required(VERSION 3.20)
project(wavefold_c_example LANGUAGES C)

find_package(wavefold 0.2 REQUIRED)
add_executable(speak speak.c)
set_target_properties(speak PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(speak PRIVATE wavefold::c)
