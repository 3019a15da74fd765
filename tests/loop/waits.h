/* Puts a test program in the place of the call in which each backend waits. */
#ifndef TESTS_WAITS_H
#define TESTS_WAITS_H

#include "support/loop.h"

#include <sys/epoll.h>
#include <sys/syscall.h>

struct wait {
    int64_t timeout; /* DELAYQ_NEVER if it has none. */
    unsigned long ring_flags;
    long (*call)(const struct wait *wait); /* The real one, which sets errno. */
    long args[6];
};

/* The program defines this. It stands for the system call. */
static long on_wait(const struct wait *wait);

int __real_epoll_wait(int fd, void *events, int most, int timeout);
long __real_syscall(long number, long a, long b, long c, long d, long e, long f);

static long call_epoll(const struct wait *wait)
{
    const long *args = wait->args;
    return __real_epoll_wait((int)args[0], (void *)args[1], (int)args[2], (int)args[3]);
}

int __wrap_epoll_wait(int fd, struct epoll_event *events, int most, int timeout)
{
    return (int)on_wait(&(struct wait){.timeout = timeout < 0 ? DELAYQ_NEVER : DELAYQ_MS(timeout),
                                       .call = call_epoll,
                                       .args = {fd, (long)events, most, timeout}});
}

#if DELAYQ_URING
static long call_ring(const struct wait *wait)
{
    const long *args = wait->args;
    return __real_syscall(__NR_io_uring_enter, args[0], args[1], args[2], args[3], args[4],
                          args[5]);
}

long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (number != __NR_io_uring_enter)
        return __real_syscall(number, a, b, c, d, e, f);
    const struct io_uring_getevents_arg *limit = (void *)e;
    const struct __kernel_timespec *span = (void *)(uintptr_t)limit->ts;
    int64_t timeout = span ? DELAYQ_SEC(span->tv_sec) + span->tv_nsec : DELAYQ_NEVER;
    return on_wait(&(struct wait){timeout, (unsigned long)d, call_ring, {a, b, c, d, e, f}});
}
#endif

#endif
