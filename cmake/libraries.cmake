# The libraries of the runtime and the quantizer: the system's, or else their makers' releases.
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

function(link_eigen target)
  find_package(Eigen3 QUIET NO_MODULE)
  if(Eigen3_FOUND AND Eigen3_VERSION VERSION_GREATER_EQUAL 3.4)
    target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen>)
    return()
  endif()
  fetch_release(eigen libeigen3-dev
    https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.gz
    8586084f71f9bde545ee7fa6d00288b264a2b7ac3607b974e54d13e7162c1c72)
  target_include_directories(${target} SYSTEM PRIVATE ${release})
endfunction()
