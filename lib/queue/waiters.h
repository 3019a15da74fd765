/*
 * The threads blocked in a take. The leader sleeps until the head is due, a deputy until the item
 * after it, and followers until they are roused. The queue's mutex guards everything here.
 */
#ifndef DQ_WAITERS_H
#define DQ_WAITERS_H

#include "clock.h"
#include "lock.h"

/* Lives on its thread's stack, and is touched by others only while it is listed. */
struct waiter {
    struct waiter *next;
    /* The time on the queue's clock by which it will look at the queue without being told. */
    int64_t alarm;
    const struct delayq_token *token;
    /* One each: a shared one cannot wake a chosen thread, and can lose signals in glibc < 2.41. */
    pthread_cond_t cond;
    atomic_bool roused; /* Read without the mutex while it spins. */
    bool spinning;
};

struct waiters {
    struct waiter *leader; /* The list is sorted by alarm. */
    int64_t spin;
    int64_t timer_slack; /* How late the kernel is believed to end a timed wait. */
    uint32_t count;
    uint64_t wakeups;
};

struct waiters dq_waiters(int64_t spin);

/* Whether a thread that joins now could lead, or else be the deputy. */
bool dq_waiters_need_leader(const struct waiters *waiters, int64_t wake);
bool dq_waiters_need_deputy(const struct waiters *waiters);

void dq_waiters_join(struct waiters *waiters, struct waiter *waiter);
void dq_waiters_leave(struct waiters *waiters, struct waiter *waiter);

/* Makes sure that some waiter, if there is one, looks at the queue by `wake`. */
void dq_waiters_cover(struct waiters *waiters, int64_t wake);
void dq_waiters_interrupt(struct waiters *waiters, const struct delayq_token *token);

#endif
