/* Nanosecond times: arithmetic that saturates, and the system's clocks. */
#ifndef DQ_NANOSECONDS_H
#define DQ_NANOSECONDS_H

#include <delayq.h>
#include <stdbool.h>
#include <time.h>

/* A time that is past on every clock, whatever is done to the clock. */
#define AT_ONCE INT64_MIN
/* Clocks and wake-ups stop here, so that DELAYQ_NEVER never comes. */
#define END_OF_TIME (DELAYQ_NEVER - 1)
/* Where time_t or the kernel's calls have 32 bits, no later time can be waited for. */
#define END_OF_32_BIT_TIME DELAYQ_SEC(INT32_MAX)

static inline int64_t dq_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t dq_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* a + b, saturating. */
static inline int64_t dq_sum(int64_t a, int64_t b)
{
    int64_t sum;
    if (__builtin_add_overflow(a, b, &sum))
        return b < 0 ? INT64_MIN : INT64_MAX;
    return sum;
}

static inline int64_t dq_now(clockid_t id)
{
    struct timespec now = {0};
    clock_gettime(id, &now);
    return now.tv_sec * DELAYQ_SEC(1) + now.tv_nsec;
}

int64_t dq_round_up(int64_t deadline, int64_t slack);
struct timespec dq_timespec(int64_t time);

/* The CLOCK_MONOTONIC time at which a wait of `timeout` ends. */
int64_t dq_timeout_end(int64_t timeout);
bool dq_has_timed_out(int64_t timeout_end);

#endif
