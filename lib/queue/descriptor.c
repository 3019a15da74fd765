/* The timerfd, and when it needs a system call. */
#include "../platform.h"

#include "descriptor.h"

#include "own_fd.h"

#include <sys/timerfd.h>

int dq_timerfd_open(clockid_t clock)
{
    return dq_own_fd(timerfd_create(clock, TFD_NONBLOCK | TFD_CLOEXEC));
}

static int set_timerfd(int fd, int64_t time)
{
    struct itimerspec setting = {0};
    if (time != DELAYQ_NEVER)
        setting.it_value = dq_timespec(time);
    return timerfd_settime(fd, TFD_TIMER_ABSTIME, &setting, NULL) < 0 ? -errno : 0;
}

int dq_timerfd_set(int fd, int64_t time)
{
    int error = set_timerfd(fd, time);
    /* How glibc and musl say that the kernel's calls have only 32 bits for it. */
    return error == -EOVERFLOW || error == -ENOTSUP ? set_timerfd(fd, END_OF_32_BIT_TIME) : error;
}

struct descriptor dq_descriptor(bool always_lazy)
{
    uint8_t moves = always_lazy ? EXACT_MOVES : 0;
    return (struct descriptor){.fd = -1,
                               .moves = moves,
                               .first_moves = moves,
                               .armed = DELAYQ_NEVER,
                               .fires_from = DELAYQ_NEVER};
}

int dq_descriptor_open(struct descriptor *descriptor, const struct clock *clock)
{
    if (!dq_descriptor_is_open(descriptor))
        descriptor->fd = dq_timerfd_open(clock->id);
    return descriptor->fd;
}

/* A wall clock may have been anywhere since the last reading, and then set back. */
bool dq_descriptor_acknowledge(struct descriptor *descriptor, const struct clock *clock)
{
    descriptor->spent |=
        descriptor->armed <= (clock->can_go_back ? END_OF_TIME : clock->last_reading);
    return descriptor->spent;
}

/* Every timerfd_settime clears readiness, so the library never has to read the descriptor. */
static int rearm(struct descriptor *descriptor, struct clock *clock, int64_t wake)
{
    int error = dq_timerfd_set(descriptor->fd, wake);
    descriptor->rearms++;
    descriptor->spent = error < 0;
    if (error < 0)
        return error;
    descriptor->armed = wake;
    int64_t old = descriptor->fires_from;
    descriptor->fires_from = dq_max(wake, clock->last_reading);
    /* A new reading, as this thread may have been held up on its way to the kernel. */
    if (old < descriptor->fires_from && (old <= clock->last_reading || old <= dq_clock_read(clock)))
        descriptor->expiries++;
    return 0;
}

static bool has_fired(const struct descriptor *descriptor, const struct clock *clock)
{
    return descriptor->spent || descriptor->armed <= clock->last_reading;
}

int dq_descriptor_update(struct descriptor *descriptor, struct clock *clock, int64_t wake,
                         bool may_stay)
{
    if (has_fired(descriptor, clock))
        descriptor->moves = descriptor->first_moves;
    may_stay |= dq_descriptor_is_lazy(descriptor);
    if (!descriptor->spent && (may_stay ? descriptor->armed <= wake : descriptor->armed == wake))
        return 0;
    /* A time that is certain to have come. */
    int64_t passed = clock->can_go_back ? AT_ONCE : clock->last_reading;
    if (wake <= passed || wake <= dq_clock_read(clock)) {
        if (descriptor->spent || descriptor->armed > passed)
            return rearm(descriptor, clock, AT_ONCE);
        descriptor->armed = AT_ONCE;
        return 0;
    }
    if (has_fired(descriptor, clock)) /* By the reading just made. */
        descriptor->moves = descriptor->first_moves;
    else if (descriptor->moves == 2 * EXACT_MOVES) /* Halfway to now, ahead of the next moves. */
        wake = wake / 2 + clock->last_reading / 2;
    else
        descriptor->moves++;
    return rearm(descriptor, clock, wake);
}
