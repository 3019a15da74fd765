# A parent project with settings that would break the library, if they reached it.
cmake_minimum_required(VERSION 3.16)
project(parent C CXX)

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_UNITY_BUILD ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wconversion -Wpadded -pedantic-errors -Werror
  $<$<COMPILE_LANGUAGE:C>:-Werror=declaration-after-statement>)

if(URL)
  include(FetchContent)
  FetchContent_Declare(delayq GIT_REPOSITORY ${URL} GIT_TAG ${TAG})
  FetchContent_MakeAvailable(delayq)
else()
  add_subdirectory(delayq)
endif()

get_target_property(version delayq::delayq VERSION)
message(STATUS "Found delayq ${version}")

add_executable(app app.c)
target_link_libraries(app PRIVATE delayq::delayq)
add_executable(unwind unwind.cpp)
target_link_libraries(unwind PRIVATE delayq::delayq)
add_library(plugin MODULE plugin.c)
target_link_libraries(plugin PRIVATE delayq::delayq)

# A library that uses delayq, and installs a package of its own.
if(DELAYQ_INSTALL)
  add_library(wrapper INTERFACE)
  target_link_libraries(wrapper INTERFACE delayq::delayq)
  install(TARGETS wrapper EXPORT wrapper)
  install(EXPORT wrapper DESTINATION share/wrapper)
  install(FILES wrapper-config.cmake DESTINATION share/wrapper)
endif()
