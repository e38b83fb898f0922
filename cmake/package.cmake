# What find_package(wavefold) finds after `cmake --install`.
include_guard(GLOBAL)
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Installs a target and the headers of the calling folder. Each target has an export file of its
# own, so that the optimizer and the runtime can be installed apart.
function(install_wavefold target)
  set(folder ${CMAKE_INSTALL_LIBDIR}/cmake/wavefold)
  set(version_file ${PROJECT_BINARY_DIR}/wavefoldConfigVersion.cmake)
  write_basic_package_version_file(${version_file} COMPATIBILITY AnyNewerVersion)
  install(TARGETS ${target} EXPORT ${target}Targets COMPONENT cpp)
  install(DIRECTORY include/ DESTINATION include COMPONENT cpp)
  install(EXPORT ${target}Targets NAMESPACE wavefold:: DESTINATION ${folder} COMPONENT cpp)
  install(FILES ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/wavefoldConfig.cmake ${version_file}
    DESTINATION ${folder} COMPONENT cpp)
endfunction()
