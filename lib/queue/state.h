/* What a queue consists of. */
#ifndef DQ_STATE_H
#define DQ_STATE_H

#include "../store/store.h"
#include "timer.h"
#include "waiters.h"

/* Written only by settle.h and settle.c, which explain it. */
struct settling {
    bool needed;
    int64_t new_matters_before;
    int64_t old_matters_until;
};

/* The lock guards everything that can change. */
struct delayq {
    struct lock lock;
    bool closed;
    unsigned visiting; /* Depth of delayq_foreach and delayq_clear. */
    struct settling settling;
    uint64_t delivered;
    struct clock clock;
    struct store store;
    int64_t slack;
    struct timer timer;
    struct waiters waiters;
};

/* `head` is the earliest deadline. */
static inline bool dq_is_finished(const delayq *queue, int64_t head)
{
    return queue->closed && head == DELAYQ_NEVER;
}

#endif
