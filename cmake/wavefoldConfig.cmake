include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/wavefoldTargets.cmake OPTIONAL)
include(${CMAKE_CURRENT_LIST_DIR}/wavefold_quantizeTargets.cmake OPTIONAL)
# Only the runtime links zlib, and only if it was built with the system's.
find_package(ZLIB QUIET)
include(${CMAKE_CURRENT_LIST_DIR}/wavefold_runtimeTargets.cmake OPTIONAL)
# A program that does not use this target must not need ONNX Runtime.
if(EXISTS ${CMAKE_CURRENT_LIST_DIR}/wavefold_runtime_ortTargets.cmake)
  find_package(onnxruntime CONFIG QUIET)
  if(onnxruntime_FOUND)
    include(${CMAKE_CURRENT_LIST_DIR}/wavefold_runtime_ortTargets.cmake)
  endif()
endif()
