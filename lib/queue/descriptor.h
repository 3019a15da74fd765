/* The timerfd, and when it needs a system call. It knows nothing of items or threads. */
#ifndef DQ_DESCRIPTOR_H
#define DQ_DESCRIPTOR_H

#include "clock.h"

#include <stdbool.h>

/* Deadlines in random order set about ln(count) new heads, which stays under this. */
#define EXACT_MOVES 32

struct descriptor {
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
    int64_t fires_from; /* Its last setting cannot have made it readable before this time. */
    uint64_t expiries;  /* Settings that may have fired, and were replaced by a later one. */
};

/* Any timerfd. */
int dq_timerfd_open(clockid_t clock);
int dq_timerfd_set(int fd, int64_t time);

static inline bool dq_descriptor_is_open(const struct descriptor *descriptor)
{
    return descriptor->fd >= 0;
}

static inline bool dq_descriptor_is_lazy(const struct descriptor *descriptor)
{
    return descriptor->moves >= EXACT_MOVES;
}

/* Whether it has fired, and its count of moves has yet to start again. */
static inline bool dq_descriptor_is_due_a_reset(const struct descriptor *descriptor, int64_t now)
{
    return descriptor->armed <= now && descriptor->moves > descriptor->first_moves;
}

struct descriptor dq_descriptor(bool always_lazy);
/* Returns its descriptor, which it makes if there is none. */
int dq_descriptor_open(struct descriptor *descriptor, const struct clock *clock);

/* A consumer will now wait for the next expiry. Returns whether that calls for an update. */
bool dq_descriptor_acknowledge(struct descriptor *descriptor, const struct clock *clock);

/* Makes the descriptor readable at `wake`, or no later if it is lazy or `may_stay`. */
int dq_descriptor_update(struct descriptor *descriptor, struct clock *clock, int64_t wake,
                         bool may_stay);

#endif
