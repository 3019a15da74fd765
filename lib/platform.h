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
 * leaves out of C unless -fexceptions is given. clang has no such pragma.
 */
#if defined(__arm__) && !defined(__clang__) && !defined(__EXCEPTIONS)
#pragma GCC optimize("unwind-tables")
#endif

#include <pthread.h>

/*
 * Cleanup handlers that run for an exception as for a cancellation. musl's own run only for the
 * second. With -fexceptions, glibc's own miss a cancellation under a frame that has no unwind
 * table, such as a C callback on 32-bit ARM, but it runs those that are listed by these two calls.
 * The musl-gcc wrapper goes without: it is a gcc for glibc, and cannot link its own unwinder.
 */
#if defined(__EXCEPTIONS) && (defined(__GLIBC__) || defined(__clang__) || !defined(__gnu_linux__))
#ifdef __GLIBC__
#define DQ_CLEANUP_HANDLER struct _pthread_cleanup_buffer
void _pthread_cleanup_push(DQ_CLEANUP_HANDLER *handler, void (*function)(void *), void *arg);
void _pthread_cleanup_pop(DQ_CLEANUP_HANDLER *handler, int execute);
#else
#define DQ_CLEANUP_HANDLER struct __ptcb
#endif

struct dq_cleanup {
    DQ_CLEANUP_HANDLER handler;
    void (*function)(void *); /* NULL once it is not to run. */
    void *arg;
};

/* Only once: glibc runs it early if it is not on the stack, as under AddressSanitizer. */
static inline void dq_run_cleanup(void *arg)
{
    struct dq_cleanup *cleanup = arg;
    void (*function)(void *) = cleanup->function;
    cleanup->function = NULL;
    if (function)
        function(cleanup->arg);
}

static inline void dq_end_cleanup(struct dq_cleanup *cleanup)
{
    _pthread_cleanup_pop(&cleanup->handler, 0);
    dq_run_cleanup(cleanup);
}

#undef pthread_cleanup_push
#undef pthread_cleanup_pop
#define pthread_cleanup_push(its_function, its_arg)                                                \
    do {                                                                                           \
        struct dq_cleanup dq_cleanup __attribute__((cleanup(dq_end_cleanup)));                     \
        dq_cleanup.function = (its_function);                                                      \
        dq_cleanup.arg = (its_arg);                                                                \
    _pthread_cleanup_push(&dq_cleanup.handler, dq_run_cleanup, &dq_cleanup)
#define pthread_cleanup_pop(execute)                                                               \
    dq_cleanup.function = (execute) ? dq_cleanup.function : NULL;                                  \
    }                                                                                              \
    while (0)
#endif

/* For the inner steps, and for prefetches: GCC drops calls to a function that does nothing else. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

/* -DDELAYQ_URING=0 leaves out the loop's io_uring backend, and so liburing. */
#ifndef DELAYQ_URING
#define DELAYQ_URING 1
#endif

/*
 * Every name that is declared after this is hidden, so that what embeds the library exports none of
 * it. The shared library is built with -DDELAYQ_EXPORT, and delayq.map chooses its exports.
 *
 * The system's names must not be hidden, so its headers come first. If the linker says that a
 * hidden symbol is not defined, that symbol's header is missing here.
 */
#ifndef DELAYQ_EXPORT
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>
#if DELAYQ_URING && __has_include(<liburing.h>)
#include <liburing.h>
#endif
#pragma GCC visibility push(hidden)
#endif

#endif
