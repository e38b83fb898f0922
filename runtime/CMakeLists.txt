cmake_minimum_required(VERSION 3.20)
include(../cmake/version.cmake)
project(wavefold_runtime VERSION ${wavefold_version} LANGUAGES C CXX)

option(WAVEFOLD_ORT "Build the runtime's sessions on ONNX Runtime" OFF)
include(../cmake/settings.cmake)
include(../cmake/package.cmake)
include(../cmake/libraries.cmake)

file(GLOB runtime_sources CONFIGURE_DEPENDS src/*.cpp)
add_library(wavefold_runtime STATIC ${runtime_sources})
add_library(wavefold::runtime ALIAS wavefold_runtime)
# The files are small, and most of their compile time goes to the same standard headers.
set_target_properties(wavefold_runtime PROPERTIES
  EXPORT_NAME runtime UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_features(wavefold_runtime PUBLIC cxx_std_20)
target_compile_options(wavefold_runtime PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${wavefold_warnings}>")
target_include_directories(wavefold_runtime PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
link_json(wavefold_runtime)
link_crc32(wavefold_runtime)
install_wavefold(wavefold_runtime)

if(WAVEFOLD_ORT)
  find_package(onnxruntime CONFIG REQUIRED)
  add_library(wavefold_runtime_ort STATIC ort/sessions.cpp)
  add_library(wavefold::runtime_ort ALIAS wavefold_runtime_ort)
  set_target_properties(wavefold_runtime_ort PROPERTIES EXPORT_NAME runtime_ort)
  target_compile_options(wavefold_runtime_ort PRIVATE ${wavefold_warnings})
  target_link_libraries(wavefold_runtime_ort PUBLIC wavefold_runtime PRIVATE onnxruntime::onnxruntime)
  # conda-forge keeps the headers a few folders below the one that its package names.
  get_target_property(ort_includes onnxruntime::onnxruntime INTERFACE_INCLUDE_DIRECTORIES)
  list(TRANSFORM ort_includes APPEND /core/session)
  target_include_directories(wavefold_runtime_ort SYSTEM PRIVATE ${ort_includes})
  install_wavefold(wavefold_runtime_ort)
endif()

if(WAVEFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
