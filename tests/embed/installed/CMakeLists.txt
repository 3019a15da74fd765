# A project that finds an installed package, PACKAGE, and links its target LINK into a program, and
# its target EMBED, if one is named, into a plugin.
cmake_minimum_required(VERSION 3.19)
project(user C)

find_package(${PACKAGE} REQUIRED)
set(version ${delayq_VERSION})
message(STATUS "Found delayq ${version}")

foreach(wanted 1.1 "${version};EXACT" 1.0...${version} ${version}...<99)
  find_package(delayq ${wanted} REQUIRED)
endforeach()
foreach(unwanted 99 "1.1;EXACT" 1.0...1.1 1.0...<${version})
  find_package(delayq ${unwanted} QUIET)
  if(delayq_FOUND)
    message(FATAL_ERROR "delayq ${version} was accepted as ${unwanted}")
  endif()
endforeach()

add_executable(app ../app.c)
target_link_libraries(app PRIVATE ${LINK})
if(EMBED)
  add_library(plugin MODULE ../plugin.c)
  target_link_libraries(plugin PRIVATE ${EMBED})
endif()
