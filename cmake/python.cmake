# The extension modules wavefold._core and wavefold._runtime, and their type stubs.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS python/bindings/*.cpp)
nanobind_add_module(_core ${binding_sources})
target_link_libraries(_core PRIVATE wavefold::quantize)
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

nanobind_add_module(_runtime python/bindings/runtime/module.cpp)
target_link_libraries(_runtime PRIVATE wavefold::runtime)

foreach(module _core _runtime)
  install(TARGETS ${module} LIBRARY DESTINATION wavefold COMPONENT python)
  # A sanitized module cannot be imported to write its stub.
  if(NOT WAVEFOLD_SANITIZE)
    nanobind_add_stub(${module}_stub MODULE ${module} OUTPUT ${module}.pyi
      PYTHON_PATH $<TARGET_FILE_DIR:${module}> DEPENDS ${module})
    install(FILES ${PROJECT_BINARY_DIR}/${module}.pyi DESTINATION wavefold COMPONENT python)
  endif()
endforeach()
