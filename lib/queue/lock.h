/* The queue's mutex: it backs off before it sleeps, starves nobody, and can be held across calls.
 */
#ifndef DQ_LOCK_H
#define DQ_LOCK_H

#include "times.h"

#include <pthread.h>
#include <stdatomic.h>

/* The caller that brings the debt to this steps aside. */
#define DEBT_LIMIT (UINT32_C(1) << 20)
#define CALLS_BEFORE_NAP 16

struct lock {
    pthread_mutex_t mutex;
    /*
     * The thread inside delayq_lock, else 0. Others read it without the mutex, which is sound as
     * only a thread itself ever stores or clears its own name.
     */
    atomic_uintptr_t owner;
    unsigned depth; /* Of delayq_lock. */
    bool skipped;   /* DELAYQ_SINGLE_THREAD */
    bool inherits;  /* DELAYQ_PRIO_INHERIT */
    /* The next three decide only who steps aside. Exclusion is the mutex's job alone. */
    uint8_t naps; /* Taken since a waiting thread last got in. */
    atomic_uint sleepers;
    uint32_t debt;  /* Run up by calls that keep another thread waiting. */
    uint64_t slept; /* Nanoseconds, by all threads together. */
};

/* These two fail with -ENOTSUP if the kernel has no priority inheritance. */
int dq_mutex_init(pthread_mutex_t *mutex, bool inherits);
int dq_lock_init(struct lock *lock, uint32_t flags);
void dq_lock_destroy(struct lock *lock);

void dq_lock_contend(struct lock *lock);

/* Charges the holder for so many calls' delay to a thread that is asleep on the mutex, if one is.
 */
void dq_lock_charge_for_sleeper(struct lock *lock, uint32_t calls);
/* Returns whether the holder should call dq_step_aside, once it has released the lock. */
bool dq_lock_collect_debt(struct lock *lock);
void dq_step_aside(void);

static inline void dq_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static inline bool dq_lock_is_skipped(const struct lock *lock)
{
    return lock->skipped;
}

/* Whether this thread is inside delayq_lock. */
static inline bool dq_lock_is_mine(const struct lock *lock)
{
    uintptr_t owner = atomic_load_explicit(&lock->owner, memory_order_relaxed);
    return __builtin_expect(owner != 0, 0) && owner == (uintptr_t)pthread_self();
}

/* The same, for a thread that has acquired the lock. */
static inline bool dq_lock_is_nested(const struct lock *lock)
{
    return lock->depth > 0;
}

static inline bool dq_lock_keeps_another_waiting(const struct lock *lock)
{
    return (atomic_load_explicit(&lock->sleepers, memory_order_relaxed) | lock->debt) != 0;
}

/* A taker is late, and the holder may be using the core that it needs. */
static inline void dq_lock_charge_for_late_taker(struct lock *lock)
{
    if (lock->debt < DEBT_LIMIT)
        lock->debt += DEBT_LIMIT / 8;
}

/* The holder is a consumer or has slept for the lock, so stepping aside has done its job. */
static inline void dq_lock_forgive(struct lock *lock)
{
    lock->debt = 0;
    lock->naps = 0;
}

static inline void dq_lock_acquire(struct lock *lock)
{
    if (__builtin_expect(lock->skipped, 0) || dq_lock_is_mine(lock))
        return;
    if (__builtin_expect(pthread_mutex_trylock(&lock->mutex) != 0, 0))
        dq_lock_contend(lock);
}

/* Not while it is nested. */
static inline void dq_lock_release(struct lock *lock)
{
    if (__builtin_expect(!lock->skipped, 1))
        pthread_mutex_unlock(&lock->mutex);
}

static inline void dq_lock_nest(struct lock *lock)
{
    if (lock->depth++ == 0)
        atomic_store_explicit(&lock->owner, (uintptr_t)pthread_self(), memory_order_relaxed);
}

static inline void dq_lock_unnest(struct lock *lock)
{
    if (--lock->depth == 0)
        atomic_store_explicit(&lock->owner, 0, memory_order_relaxed);
}

#endif
