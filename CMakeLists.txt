# The library alone, as delayq::delayq, to install or to build in a project. Make builds the rest.
cmake_minimum_required(VERSION 3.14...3.25)
if(CMAKE_CURRENT_BINARY_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  message(FATAL_ERROR "Building here would overwrite delayq's Makefile: use cmake -B FOLDER")
endif()

file(STRINGS include/delayq.h version REGEX "^#define DELAYQ_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(JOIN version . version)
project(delayq VERSION ${version} LANGUAGES C)
set_property(DIRECTORY PROPERTY CMAKE_CONFIGURE_DEPENDS include/delayq.h)

option(DELAYQ_URING "Give delayq's loop its io_uring backend, which needs liburing" ON)
string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)
option(DELAYQ_INSTALL "Install delayq's library, headers and package files" ${top_level})

file(GLOB sources CONFIGURE_DEPENDS lib/*/*.c)
add_library(delayq ${sources})
add_library(delayq::delayq ALIAS delayq)
target_include_directories(delayq SYSTEM PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(delayq PUBLIC -pthread)
target_compile_definitions(delayq PRIVATE DELAYQ_URING=$<BOOL:${DELAYQ_URING}>)
target_link_options(delayq PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/lib/package/delayq.map)

# A parent's standard, warnings, visibility and unity build are meant for its own sources.
target_compile_options(delayq PRIVATE
  -std=c11 -w -fvisibility=default -fno-semantic-interposition -fexceptions -pthread)
set_target_properties(delayq PROPERTIES C_STANDARD 11 UNITY_BUILD OFF POSITION_INDEPENDENT_CODE ON
  DEFINE_SYMBOL DELAYQ_EXPORT VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

if(DELAYQ_URING)
  find_path(DELAYQ_URING_INCLUDE_DIR liburing.h)
  find_library(DELAYQ_URING_LIBRARY uring)
  if(NOT DELAYQ_URING_INCLUDE_DIR OR NOT DELAYQ_URING_LIBRARY)
    message(FATAL_ERROR "liburing is missing: install it, or do without io_uring by -DDELAYQ_URING=OFF")
  endif()
  target_include_directories(delayq PRIVATE ${DELAYQ_URING_INCLUDE_DIR})
  target_link_libraries(delayq PRIVATE ${DELAYQ_URING_LIBRARY})
endif()

if(DELAYQ_INSTALL)
  include(lib/package/install.cmake)
endif()
