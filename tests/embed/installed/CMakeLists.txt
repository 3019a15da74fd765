# A project that finds an installed package, PACKAGE, and links its target, LINK.
cmake_minimum_required(VERSION 3.16)
project(user C CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(${PACKAGE} REQUIRED)
message(STATUS "Found delayq ${delayq_VERSION}")

add_executable(app ../app.c)
target_link_libraries(app PRIVATE ${LINK})
add_executable(app++ ../app.cpp)
target_link_libraries(app++ PRIVATE ${LINK})
