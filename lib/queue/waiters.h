/* A list of blocked threads, and how to wake one. The queue's lock guards it. */
#ifndef DQ_WAITERS_H
#define DQ_WAITERS_H

#include "lock.h"

/* A thread that is this late in resuming is no longer relied on. */
#define STALL DELAYQ_MS(1)

/* Lives on its thread's stack, and is touched by others only until it is signalled or leaves the
 * list. */
struct waiter {
    struct waiter *next;
    struct waiter *previous;
    /* When it will look at the queue without being told, on the queue's clock, or DELAYQ_NEVER. */
    int64_t alarm;
    int64_t resumes; /* When its sleep should end, on CLOCK_MONOTONIC. */
    const struct delayq_token *token;
    int64_t round_start; /* The list's, when it was roused. */
    /*
     * A shared condition variable cannot wake a chosen thread, and can lose signals in glibc before
     * 2.41. With a mutex of its own, too, the thread returns for the queue's lock as any call does,
     * so that wait is measured and fair.
     */
    pthread_cond_t cond;
    pthread_mutex_t mutex;
    bool roused;           /* The queue's lock guards this, */
    atomic_bool signalled; /* and `mutex` this, which a spinner also reads without it. */
};

struct waiters {
    /* A ring: those with an alarm, earliest first, and then the rest in the order that they came.
     */
    struct waiter *first;
    uint32_t blocked; /* Listed, or roused and not yet back. */
    uint32_t coming;  /* Roused in this round, and not yet back. */
    /* A round starts when a thread is roused and none is coming. No two start at the same time. */
    int64_t round_start;
};

/* Atomic only because one token may serve several queues, and so several locks. */
static inline bool dq_is_raised(const struct delayq_token *token)
{
    return token && __atomic_load_n(&token->raised, __ATOMIC_RELAXED);
}

/* NULL after the last. */
static inline struct waiter *dq_waiter_after(const struct waiters *waiters,
                                             const struct waiter *waiter)
{
    return waiter->next == waiters->first ? NULL : waiter->next;
}

void dq_waiters_join(struct waiters *waiters, struct waiter *waiter, const struct lock *lock);
void dq_waiters_leave(struct waiters *waiters, struct waiter *waiter);

/*
 * Takes it off the list, and adds it to queue->unsignalled. The signal waits until the queue is
 * unlocked: the woken thread may take this one's core, and must not leave the queue locked
 * meanwhile.
 */
void dq_waiters_rouse(delayq *queue, struct waiters *waiters, struct waiter *waiter);
void dq_waiters_signal(struct waiter *unsignalled);
void dq_waiters_interrupt(delayq *queue, struct waiters *waiters, const struct delayq_token *token);

/* The earliest time, on CLOCK_MONOTONIC, at which a thread that is relied on should be back. */
int64_t dq_waiters_expected(const struct waiters *waiters);
void dq_waiters_give_up_on_stalled(struct waiters *waiters, int64_t now);

#endif
