# The runtime's two libraries: the system's if it has them, and else their makers' releases.
include_guard(GLOBAL)
include(FetchContent)

# Unpacks a release without running its own CMake files, which would add targets to our install.
function(fetch_release name debian_package url sha256)
  message(NOTICE "${name} is not installed, so it is downloaded. To build offline, install it "
    "first (${debian_package} on Debian).")
  if(POLICY CMP0135)
    cmake_policy(SET CMP0135 NEW)
  endif()
  FetchContent_Declare(${name} URL ${url} URL_HASH SHA256=${sha256} SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${name})
  set(release ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

function(link_json target)
  find_package(nlohmann_json 3.9 QUIET)
  if(nlohmann_json_FOUND)
    target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
    return()
  endif()
  fetch_release(nlohmann_json nlohmann-json3-dev
    https://github.com/nlohmann/json/releases/download/v3.12.0/json.tar.xz
    42f6e95cad6ec532fd372391373363b62a14af6d771056dbfc86160e6dfff7aa)
  target_include_directories(${target} SYSTEM PRIVATE ${release}/include)
endfunction()

function(link_crc32 target)
  find_package(ZLIB QUIET)
  if(ZLIB_FOUND)
    target_link_libraries(${target} PRIVATE ZLIB::ZLIB)
    return()
  endif()
  fetch_release(zlib zlib1g-dev
    https://github.com/madler/zlib/releases/download/v1.3.1/zlib-1.3.1.tar.gz
    9a93b2b7dfdac77ceba5a558a580e74667dd6fede4585b91eefb60f03b72df23)
  target_sources(${target} PRIVATE ${release}/crc32.c)
  target_include_directories(${target} SYSTEM PRIVATE ${release})
  # The prefix keeps this copy apart from a zlib that the user's program links.
  target_compile_definitions(${target} PRIVATE Z_PREFIX)
endfunction()
