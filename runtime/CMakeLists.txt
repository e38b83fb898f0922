cmake_minimum_required(VERSION 3.20)
include(../cmake/version.cmake)
project(wavefold_runtime VERSION ${wavefold_version} LANGUAGES C CXX)

set(WAVEFOLD_ORT_AAR "" CACHE PATH "ONNX Runtime's AAR, unzipped: it has headers/ and jni/ABI/")
option(WAVEFOLD_ORT "Build the runtime's sessions on ONNX Runtime, and the C API" OFF)
option(WAVEFOLD_JNI "Build the library behind the Java classes, and all that it needs" OFF)
include(../cmake/settings.cmake)
include(../cmake/package.cmake)
include(../cmake/libraries.cmake)

# The files are small, and most of their compile time goes to the same standard headers.
function(add_runtime_library name kind folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(wavefold_${name} ${kind} ${sources})
  add_library(wavefold::${name} ALIAS wavefold_${name})
  set_target_properties(wavefold_${name} PROPERTIES
    EXPORT_NAME ${name} UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(wavefold_${name} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${wavefold_warnings}>")
  target_include_directories(wavefold_${name} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
  if(kind STREQUAL SHARED AND CMAKE_EXECUTABLE_FORMAT STREQUAL ELF)
    # Android 15 and later may have pages of 16 KB.
    target_link_options(wavefold_${name} PRIVATE
      "LINKER:--version-script=${PROJECT_SOURCE_DIR}/exports.map" LINKER:-z,max-page-size=16384)
    set_target_properties(wavefold_${name} PROPERTIES INSTALL_RPATH $ORIGIN)
  endif()
  install_wavefold(wavefold_${name})
endfunction()

add_runtime_library(runtime STATIC src)
target_compile_features(wavefold_runtime PUBLIC cxx_std_20)
link_json(wavefold_runtime)
link_crc32(wavefold_runtime)

if(WAVEFOLD_ORT_AAR)
  set(ANDROID_ABI arm64-v8a CACHE STRING "The folder in the AAR's jni/")
  add_library(onnxruntime::onnxruntime SHARED IMPORTED)
  set_target_properties(onnxruntime::onnxruntime PROPERTIES
    IMPORTED_LOCATION ${WAVEFOLD_ORT_AAR}/jni/${ANDROID_ABI}/libonnxruntime.so
    INTERFACE_INCLUDE_DIRECTORIES ${WAVEFOLD_ORT_AAR}/headers)
elseif(WAVEFOLD_ORT OR WAVEFOLD_JNI)
  find_package(onnxruntime CONFIG REQUIRED)
endif()

if(TARGET onnxruntime::onnxruntime)
  add_runtime_library(runtime_ort STATIC ort)
  target_link_libraries(wavefold_runtime_ort
    PUBLIC wavefold_runtime PRIVATE onnxruntime::onnxruntime ${CMAKE_DL_LIBS})
  # conda-forge keeps the headers a few folders below the one that its package names.
  get_target_property(ort_includes onnxruntime::onnxruntime INTERFACE_INCLUDE_DIRECTORIES)
  list(TRANSFORM ort_includes APPEND /core/session)
  target_include_directories(wavefold_runtime_ort SYSTEM PRIVATE ${ort_includes})

  add_runtime_library(c SHARED c)
  target_link_libraries(wavefold_c PRIVATE wavefold_runtime_ort)
  set_target_properties(wavefold_c PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

if(WAVEFOLD_JNI)
  add_runtime_library(jni SHARED java)
  target_link_libraries(wavefold_jni PRIVATE wavefold_c)
  # The NDK has jni.h among its own headers.
  if(NOT ANDROID)
    find_package(JNI)
    target_include_directories(wavefold_jni SYSTEM PRIVATE ${JAVA_INCLUDE_PATH} ${JAVA_INCLUDE_PATH2})
  endif()
  # For an app, Gradle compiles the classes.
  if(NOT CMAKE_CROSSCOMPILING)
    find_package(Java REQUIRED COMPONENTS Development)
    include(UseJava)
    file(GLOB java_sources CONFIGURE_DEPENDS java/src/wavefold/*.java)
    set(CMAKE_JAVA_COMPILE_FLAGS --release 8 -encoding UTF-8 -Xlint:all,-options)
    add_jar(wavefold_jar ${java_sources} OUTPUT_NAME wavefold)
    install_jar(wavefold_jar DESTINATION share/java COMPONENT cpp)
  endif()
endif()

if(WAVEFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
