# wavefold::quantize, a library of its own so that the optimizer builds without Eigen.
include(cmake/libraries.cmake)

file(GLOB quantize_sources CONFIGURE_DEPENDS src/quantize/*.cpp)
add_library(wavefold_quantize STATIC ${quantize_sources})
add_library(wavefold::quantize ALIAS wavefold_quantize)
target_link_libraries(wavefold_quantize PUBLIC wavefold)
target_compile_options(wavefold_quantize PRIVATE ${wavefold_warnings})
set_target_properties(wavefold_quantize PROPERTIES
  EXPORT_NAME quantize UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
link_eigen(wavefold_quantize)
