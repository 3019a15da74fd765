/* Nanosecond times: rounding, conversion and timeouts. */
#include "../platform.h"

#include "nanoseconds.h"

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
        time = dq_min(time, END_OF_32_BIT_TIME);
    return (struct timespec){.tv_sec = (time_t)(time / DELAYQ_SEC(1)),
                             .tv_nsec = (long)(time % DELAYQ_SEC(1))};
}

int64_t dq_timeout_end(int64_t timeout)
{
    if (timeout == 0 || timeout == DELAYQ_NEVER)
        return timeout;
    return dq_sum(dq_now(CLOCK_MONOTONIC), timeout);
}

bool dq_has_timed_out(int64_t timeout_end)
{
    return timeout_end == 0 ||
           (timeout_end != DELAYQ_NEVER && dq_now(CLOCK_MONOTONIC) >= timeout_end);
}

int64_t delayq_duration(double count, int64_t unit)
{
    double estimate = count * (double)unit;
    if (!(estimate < 0x1p63)) /* So too if it is NaN. */
        return DELAYQ_NEVER;
    if (estimate <= -0x1p63)
        return INT64_MIN;
    if (unit == 0)
        return 0;
    /* Whole units apart, as a double cannot count nanoseconds beyond 104 days. */
    int64_t whole = (int64_t)count;
    double rest = (count - (double)whole) * (double)unit;
    int64_t product;
    if (__builtin_mul_overflow(whole, unit, &product))
        return estimate < 0 ? INT64_MIN : DELAYQ_NEVER;
    return dq_sum(product, (int64_t)(rest < 0 ? rest - 0.5 : rest + 0.5));
}
