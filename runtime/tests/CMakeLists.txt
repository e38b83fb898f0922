set(WAVEFOLD_GTEST_SOURCES "" CACHE PATH "GoogleTest's source folder, for a cross build")
if(WAVEFOLD_GTEST_SOURCES)
  add_subdirectory(${WAVEFOLD_GTEST_SOURCES} googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest REQUIRED)
endif()

add_executable(wavefold_runtime_tests runtime_test.cpp)
target_link_libraries(wavefold_runtime_tests PRIVATE wavefold::runtime GTest::gtest_main)
add_test(NAME runtime COMMAND wavefold_runtime_tests)

if(WAVEFOLD_ORT)
  add_executable(open_without_backend open_without_backend.cpp)
  target_link_libraries(open_without_backend PRIVATE wavefold::runtime_ort)
  # conda-forge's ONNX Runtime needs the newer libstdc++ that lies beside it.
  target_link_directories(open_without_backend PRIVATE $<TARGET_FILE_DIR:onnxruntime::onnxruntime>)
endif()
