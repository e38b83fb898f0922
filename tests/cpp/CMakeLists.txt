find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(wavefold_tests ${test_sources})
target_link_libraries(wavefold_tests PRIVATE wavefold GTest::gtest_main GTest::gmock)
gtest_discover_tests(wavefold_tests DISCOVERY_TIMEOUT 60)
