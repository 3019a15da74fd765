/* Assertions for the tests' builds, which define DQ_CHECKED. Any other build has none. */
#ifndef DQ_CHECK_H
#define DQ_CHECK_H

#ifdef DQ_CHECKED
#undef NDEBUG
#include <assert.h>
#define CHECK(condition) assert(condition)
#else
#define CHECK(condition) ((void)0)
#endif

#endif
