/* The four clocks, and arithmetic on their nanoseconds. */
#ifndef DQ_CLOCK_H
#define DQ_CLOCK_H

#include <delayq.h>
#include <time.h>

/* A time that is past on every clock, whatever is done to the clock. */
#define AT_ONCE INT64_MIN
/* Clocks and wake-ups stop here, so that DELAYQ_NEVER never comes. */
#define END_OF_TIME (DELAYQ_NEVER - 1)

struct clock {
    enum delayq_clock kind;
    /*
     * No reading will be earlier than this: the last one, except on the wall clock, which can go
     * back and so keeps AT_ONCE.
     */
    int64_t passed;
};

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

int64_t dq_round_up(int64_t deadline, int64_t slack);
struct timespec dq_timespec(int64_t time);

int64_t dq_now(clockid_t id);
/* The CLOCK_MONOTONIC time at which a wait of `timeout` ends. */
int64_t dq_timeout_end(int64_t timeout);

struct clock dq_clock(enum delayq_clock kind);
/* The system clock that its timers run on. */
clockid_t dq_clock_id(const struct clock *clock);
int64_t dq_clock_read(struct clock *clock);

#endif
