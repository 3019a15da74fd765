/* What the sources ask of the C library and the compiler. Each includes this first. */
#ifndef DQ_PLATFORM_H
#define DQ_PLATFORM_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

/* 64-bit time on 32-bit glibc, for the wall clock after 2038. It requires 64-bit file offsets. */
#if __SIZEOF_LONG__ == 4
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif
#if !defined(_TIME_BITS) && _FILE_OFFSET_BITS == 64
#define _TIME_BITS 64
#endif
#endif

/*
 * Cancellation reaches a C++ caller's destructors only through unwind tables, which 32-bit ARM
 * leaves out of C by default. clang has no such pragma, and needs -funwind-tables.
 */
#if defined(__arm__) && !defined(__clang__)
#pragma GCC optimize("unwind-tables")
#endif

/* For the inner steps, and for prefetches: GCC drops calls to a function that does nothing else. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

/* -DDELAYQ_URING=0 leaves out the loop's io_uring backend, and so liburing. */
#ifndef DELAYQ_URING
#define DELAYQ_URING 1
#endif

#endif
