include(CMakeFindDependencyMacro)
find_dependency(delayq)
include("${CMAKE_CURRENT_LIST_DIR}/wrapper.cmake")
