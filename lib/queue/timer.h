/* The timerfd, and when it needs a system call. It knows nothing of items or threads. */
#ifndef DQ_TIMER_H
#define DQ_TIMER_H

#include "clock.h"

#include <stdbool.h>

/* Deadlines in random order set about ln(count) new heads, which stays under this. */
#define MOST_EXACT_STEPS 32

struct timer {
    int fd;        /* Negative until it is asked for. */
    bool spent;    /* Its readiness may have been used up: the next update must re-arm. */
    uint8_t steps; /* Moves to an earlier time since a lazy timer last fired. */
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

struct timer dq_timer(void);
/* Returns its descriptor, which it makes if there is none. */
int dq_timer_open(struct timer *timer, const struct clock *clock);

/* A consumer has found nothing more due, and will wait for the next expiry. */
void dq_timer_acknowledge(struct timer *timer, const struct clock *clock);

/* Makes the descriptor readable at `wake`, or no later when lazy. */
int dq_timer_update(struct timer *timer, struct clock *clock, int64_t wake, bool lazy);

#endif
