# The runtime but for its JSON parser, which the library and the Python module each supply.
file(GLOB runtime_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/src/*.cpp)
list(FILTER runtime_sources EXCLUDE REGEX "/json\\.cpp$")
