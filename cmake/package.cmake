# What find_package(wavefold) finds after `cmake --install`.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/wavefold)
write_basic_package_version_file(wavefoldConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS wavefold EXPORT wavefoldTargets COMPONENT cpp)
install(DIRECTORY include/ DESTINATION include COMPONENT cpp)
install(EXPORT wavefoldTargets NAMESPACE wavefold:: DESTINATION ${package_folder} COMPONENT cpp)
install(FILES cmake/wavefoldConfig.cmake ${PROJECT_BINARY_DIR}/wavefoldConfigVersion.cmake
  DESTINATION ${package_folder} COMPONENT cpp)
