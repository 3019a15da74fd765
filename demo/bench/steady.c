/* steady PATTERN SIZE PEER...: runs one cell on each peer in turn, on a virtual clock. */
#include "steady.h"

#include <dlfcn.h>
#include <sys/timerfd.h>

static const char *const patterns[] = {"fixed", "idle", "jittered"};

static const struct {
    const char *name;
    struct outcome (*run)(const struct steady_cell *cell);
    uint32_t flags;
    bool by_delay;
} peers[] = {
    {"no-options", steady_delayq, 0, true},
    {"tuned", steady_delayq, DELAYQ_SINGLE_THREAD | DELAYQ_LAZY_REARM, false},
    {"libev", steady_libev, 0, false},
    {"libevent", steady_libevent, 0, false},
};

int64_t virtual_time = 1000000;
/* libevent tells the time by the coarse clock. delayq only watches it tick, as it really does. */
static bool coarse_is_real;

/*
 * The next three take the place of libc's in every peer's shared library. The real clock is read
 * too, so that asking the time costs what it really does.
 */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    static int (*read_real)(clockid_t, struct timespec *);
    if (!read_real)
        read_real = (int (*)(clockid_t, struct timespec *))dlsym(RTLD_NEXT, "clock_gettime");
    if (clock == CLOCK_THREAD_CPUTIME_ID || (clock == CLOCK_MONOTONIC_COARSE && coarse_is_real))
        return read_real(clock, now);
    int result = read_real(clock, now);
    *now = timespec_of(DELAYQ_US(virtual_time));
    return result;
}

int epoll_wait(int epoll, struct epoll_event *events, int max, int timeout)
{
    (void)epoll, (void)events, (void)max, (void)timeout;
    return 0;
}

int timerfd_settime(int fd, int flags, const struct itimerspec *value, struct itimerspec *old)
{
    (void)fd, (void)flags, (void)value, (void)old;
    return 0;
}

int main(int argc, char **argv)
{
    MUST(argc > 3);
    struct steady_cell cell = {.pattern = (enum pattern)FIND(argv[1], patterns),
                               .size = number_in(argv[2])};
    start_idle_thread();
    uint64_t digest = 0;
    for (int arg = 3; arg < argc; arg++) {
        int peer = FIND(argv[arg], peers);
        cell.flags = peers[peer].flags;
        cell.by_delay = peers[peer].by_delay;
        coarse_is_real = peers[peer].run == steady_delayq;
        struct outcome outcome = peers[peer].run(&cell);
        if (arg > 3 && outcome.digest != digest)
            errx(EXIT_FAILURE, "%s and %s expired different items", argv[3], argv[arg]);
        digest = outcome.digest;
        printf("%s %.2f\n", argv[arg], outcome.cost);
    }
    return 0;
}
