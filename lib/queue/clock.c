/* The four clocks, and arithmetic on their nanoseconds. */
#include "../platform.h"

#include "clock.h"

int64_t dq_round_up(int64_t deadline, int64_t slack)
{
    if (slack == 0 || deadline <= 0 || deadline == DELAYQ_NEVER)
        return deadline;
    return dq_min(dq_sum(deadline, slack - 1 - (deadline - 1) % slack), END_OF_TIME);
}

struct timespec dq_timespec(int64_t time)
{
    /* Zero would disarm a timerfd, and a negative time is refused. */
    time = dq_max(time, 1);
    if (sizeof(time_t) < sizeof(int64_t))
        time = dq_min(time, DELAYQ_SEC(INT32_MAX));
    return (struct timespec){.tv_sec = (time_t)(time / DELAYQ_SEC(1)),
                             .tv_nsec = (long)(time % DELAYQ_SEC(1))};
}

int64_t dq_now(clockid_t id)
{
    struct timespec now = {0};
    clock_gettime(id, &now);
    return DELAYQ_SEC(now.tv_sec) + now.tv_nsec;
}

int64_t dq_timeout_end(int64_t timeout)
{
    if (timeout == 0 || timeout == DELAYQ_NEVER)
        return timeout;
    return dq_sum(dq_now(CLOCK_MONOTONIC), timeout);
}

struct clock dq_clock(enum delayq_clock kind)
{
    return (struct clock){.kind = kind, .passed = kind == DELAYQ_CLOCK_MANUAL ? 0 : AT_ONCE};
}

clockid_t dq_clock_id(const struct clock *clock)
{
    switch (clock->kind) {
    case DELAYQ_CLOCK_BOOTTIME:
        return CLOCK_BOOTTIME;
    case DELAYQ_CLOCK_REALTIME:
        return CLOCK_REALTIME;
    default:
        return CLOCK_MONOTONIC;
    }
}

int64_t dq_clock_read(struct clock *clock)
{
    if (clock->kind == DELAYQ_CLOCK_MANUAL)
        return clock->passed;
    int64_t now = dq_now(dq_clock_id(clock));
    if (clock->kind != DELAYQ_CLOCK_REALTIME)
        clock->passed = now;
    return now;
}
