/* A queue's clock, its last reading, and the ticks of a period on it. */
#ifndef DQ_CLOCK_H
#define DQ_CLOCK_H

#include "nanoseconds.h"

struct clock {
    /* These three never change. */
    clockid_t id; /* The system clock that its timerfd runs on. */
    bool is_manual;
    bool can_go_back;
    int64_t last_reading; /* Of the manual clock, the time itself. */
    int64_t tick;         /* A time on the coarse clock, from before that reading. */
};

static inline struct clock dq_clock(enum delayq_clock kind)
{
    static const struct clock clocks[] = {
        [DELAYQ_CLOCK_MONOTONIC] = {.id = CLOCK_MONOTONIC},
        [DELAYQ_CLOCK_BOOTTIME] = {.id = CLOCK_BOOTTIME},
        [DELAYQ_CLOCK_REALTIME] = {.id = CLOCK_REALTIME, .can_go_back = true},
        [DELAYQ_CLOCK_MANUAL] = {.id = CLOCK_MONOTONIC, .is_manual = true},
    };
    return clocks[kind];
}

static inline int64_t dq_clock_read(struct clock *clock)
{
    if (!clock->is_manual)
        clock->last_reading = dq_now(clock->id);
    return clock->last_reading;
}

/* A reading that may be up to a kernel tick old. The coarse clock is far cheaper to ask. */
static inline int64_t dq_clock_read_roughly(struct clock *clock)
{
    if (clock->is_manual || clock->can_go_back)
        return dq_clock_read(clock);
    int64_t tick = dq_now(CLOCK_MONOTONIC_COARSE);
    if (!RARELY(tick != clock->tick))
        return clock->last_reading;
    clock->tick = tick;
    return dq_clock_read(clock);
}

struct tick {
    int64_t deadline;
    int64_t skipped;
};

/* The first of last + period, last + 2 * period, ... that is after `now`. */
static inline struct tick dq_next_tick(int64_t last, int64_t period, int64_t now)
{
    int64_t from = dq_max(now, last);
    /* Unsigned, as the span between two times can exceed INT64_MAX. */
    uint64_t overdue = (uint64_t)from - (uint64_t)last;
    uint64_t skipped = overdue / (uint64_t)period;
    return (struct tick){dq_sum(from, period - (int64_t)(overdue % (uint64_t)period)),
                         skipped > INT64_MAX ? INT64_MAX : (int64_t)skipped};
}

#endif
