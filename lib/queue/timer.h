/* The timerfd, and when it needs a system call. It knows nothing of items or threads. */
#ifndef DQ_TIMER_H
#define DQ_TIMER_H

#include "clock.h"

#include <stdbool.h>

/* Deadlines in random order set about ln(count) new heads, which stays under this. */
#define EXACT_MOVES 32

struct timer {
    int fd;     /* Negative until it is asked for. */
    bool spent; /* Its readiness may have been used up: the next update must re-arm. */
    /*
     * Re-arms since it last fired, on top of `first_moves`. From EXACT_MOVES on it is lazy: it is
     * not moved later. After as many again, it moves earlier in large steps.
     */
    uint8_t moves;
    uint8_t first_moves;
    int64_t armed; /* DELAYQ_NEVER when disarmed, AT_ONCE when it has fired. */
    uint64_t rearms;
};

/* Any timerfd. Closing ignores a negative `fd`, and is not a cancellation point. */
int dq_timerfd_open(clockid_t clock);
int dq_timerfd_set(int fd, int64_t time);
void dq_timerfd_close(int fd);

static inline bool dq_timer_is_open(const struct timer *timer)
{
    return timer->fd >= 0;
}

static inline bool dq_timer_is_lazy(const struct timer *timer)
{
    return timer->moves >= EXACT_MOVES;
}

/* Whether it has fired, and its count of moves has yet to start again. */
static inline bool dq_timer_is_due_a_reset(const struct timer *timer, int64_t now)
{
    return timer->armed <= now && timer->moves > timer->first_moves;
}

struct timer dq_timer(bool always_lazy);
/* Returns its descriptor, which it makes if there is none. */
int dq_timer_open(struct timer *timer, const struct clock *clock);

/* A consumer will now wait for the next expiry. Returns whether that calls for an update. */
bool dq_timer_acknowledge(struct timer *timer, const struct clock *clock);

/* Makes the descriptor readable at `wake`, or no later if it is lazy or `may_stay`. */
int dq_timer_update(struct timer *timer, struct clock *clock, int64_t wake, bool may_stay);

#endif
