cmake_minimum_required(VERSION 3.20)
project(wavefold VERSION 0.1.0 LANGUAGES CXX)

option(WAVEFOLD_PYTHON "Build the Python module" OFF)
include(cmake/settings.cmake)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
add_library(wavefold STATIC ${core_sources})
add_library(wavefold::wavefold ALIAS wavefold)
target_compile_features(wavefold PUBLIC cxx_std_20)
target_include_directories(wavefold PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>
  $<INSTALL_INTERFACE:include>)
target_compile_options(wavefold PRIVATE ${wavefold_warnings})
find_package(Threads REQUIRED)
target_link_libraries(wavefold PUBLIC Threads::Threads)

if(WAVEFOLD_PYTHON)
  include(cmake/python.cmake)
endif()
if(WAVEFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
if(NOT SKBUILD)
  include(cmake/package.cmake)
  install_wavefold(wavefold)
  find_package(nlohmann_json 3.9 QUIET)
  option(WAVEFOLD_RUNTIME "Build the runtime, which needs nlohmann-json" ${nlohmann_json_FOUND})
  if(WAVEFOLD_RUNTIME)
    add_subdirectory(runtime)
  endif()
endif()
