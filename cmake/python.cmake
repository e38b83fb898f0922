# The wavefold._core extension module and its type stub.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS python/bindings/*.cpp)
nanobind_add_module(_core ${binding_sources})
target_link_libraries(_core PRIVATE wavefold)
install(TARGETS _core LIBRARY DESTINATION wavefold COMPONENT python)

# A sanitized module cannot be imported to write its stub.
if(NOT WAVEFOLD_SANITIZE)
  nanobind_add_stub(core_stub MODULE _core OUTPUT _core.pyi
    PYTHON_PATH $<TARGET_FILE_DIR:_core> DEPENDS _core)
  install(FILES ${PROJECT_BINARY_DIR}/_core.pyi DESTINATION wavefold COMPONENT python)
endif()
