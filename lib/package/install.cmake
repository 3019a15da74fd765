# `cmake --install`. It fills in the same templates as package.mk.
include(GNUInstallDirs)

# The package files name the library, so a parent's postfix must not rename it.
set_target_properties(delayq PROPERTIES DEBUG_POSTFIX "")
install(TARGETS delayq EXPORT delayq)
install(DIRECTORY include/ DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
file(GLOB scripts lib/package/*.py)
install(FILES ${scripts} DESTINATION "${CMAKE_INSTALL_DATADIR}/delayq")

# This tells a parent's install(EXPORT) the name of the target. The file is not itself installed,
# as delayq-config.cmake defines that target.
install(EXPORT delayq NAMESPACE delayq:: FILE delayq-targets.cmake
  DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/delayq" COMPONENT delayq-unused EXCLUDE_FROM_ALL)

# Paths are relative, because `cmake --install --prefix` may change the prefix after this has run.
get_filename_component(lib "${CMAKE_INSTALL_LIBDIR}" ABSOLUTE BASE_DIR "${CMAKE_INSTALL_PREFIX}")
get_filename_component(include "${CMAKE_INSTALL_INCLUDEDIR}" ABSOLUTE BASE_DIR "${CMAKE_INSTALL_PREFIX}")
file(RELATIVE_PATH LIB_TO_INCLUDE "${lib}" "${include}")
file(RELATIVE_PATH lib_to_prefix "${lib}" "${CMAKE_INSTALL_PREFIX}/")
set(LIBDIR "\${pcfiledir}/..")
set(PREFIX "${LIBDIR}/${lib_to_prefix}")
set(INCLUDEDIR "${LIBDIR}/${LIB_TO_INCLUDE}")
set(VERSION ${PROJECT_VERSION})

set(LIBS -pthread)
if(DELAYQ_URING)
  set(LIBS "-luring -pthread")
endif()
set(PUBLIC_LIBS "${LIBS}")
if(BUILD_SHARED_LIBS)
  set(PUBLIC_LIBS -pthread)
endif()
set(SONAME libdelayq.so.${PROJECT_VERSION_MAJOR})

foreach(path pkgconfig/delayq.pc cmake/delayq/delayq-config.cmake cmake/delayq/delayq-config-version.cmake)
  get_filename_component(folder ${path} DIRECTORY)
  get_filename_component(name ${path} NAME)
  configure_file(lib/package/${name}.in package/${name} @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/package/${name}" DESTINATION "${CMAKE_INSTALL_LIBDIR}/${folder}")
endforeach()
