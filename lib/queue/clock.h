/* A queue's clock. No other file knows how the kinds differ. */
#ifndef DQ_CLOCK_H
#define DQ_CLOCK_H

#include "times.h"

struct clock_kind {
    clockid_t id; /* The system clock that its timerfd runs on. */
    bool is_manual;
    bool can_go_back;
};

struct clock {
    struct clock_kind kind; /* Never changes. The queue's lock guards the rest. */
    int64_t manual_time;
    int64_t last_reading;
    int64_t tick; /* A time on the coarse clock, from before that reading. */
};

/* Fails with -EINVAL if there is no such kind. */
int dq_clock_init(struct clock *clock, uint32_t kind);

/* Whether reading it needs the queue's lock, and dq_clock_advance is allowed. */
static inline bool dq_clock_is_manual(const struct clock *clock)
{
    return clock->kind.is_manual;
}

void dq_clock_advance(struct clock *clock, int64_t elapsed);

static inline int64_t dq_clock_time(const struct clock *clock)
{
    return clock->kind.is_manual ? clock->manual_time : dq_now(clock->kind.id);
}

/* As dq_clock_time, and remembers the result. */
static inline int64_t dq_clock_read(struct clock *clock)
{
    return clock->last_reading = dq_clock_time(clock);
}

/* A reading that may be up to a kernel tick old. The coarse clock is far cheaper to ask. */
static inline int64_t dq_clock_read_roughly(struct clock *clock)
{
    if (clock->kind.is_manual || clock->kind.can_go_back)
        return dq_clock_read(clock);
    int64_t tick = dq_now(CLOCK_MONOTONIC_COARSE);
    if (__builtin_expect(tick == clock->tick, 1))
        return clock->last_reading;
    clock->tick = tick;
    return dq_clock_read(clock);
}

/* A time that is certain to have come, known without a new reading. */
static inline int64_t dq_clock_passed(const struct clock *clock)
{
    return clock->kind.can_go_back ? AT_ONCE : clock->last_reading;
}

/* The latest time that may have come: a wall clock may have been anywhere, and then set back. */
static inline int64_t dq_clock_may_have_passed(const struct clock *clock)
{
    return clock->kind.can_go_back ? END_OF_TIME : clock->last_reading;
}

/* What to set a timer or a sleep for, so that it ends at `time`. */
int64_t dq_clock_alarm(const struct clock *clock, int64_t time);

#endif
