/* The queue's mutex: it backs off before it sleeps, starves nobody, and can be held across calls.
 */
#ifndef DQ_LOCK_H
#define DQ_LOCK_H

#include "times.h"

#include <pthread.h>
#include <stdatomic.h>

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
    /* The next three decide only who goes first. Exclusion is the mutex's job alone. */
    atomic_bool reserved; /* For a sleeper: newcomers give way. */
    atomic_uint sleepers;
    int64_t next_reservation;
    uint64_t slept; /* Nanoseconds, by all threads together. */
};

/* These two fail with -ENOTSUP if the kernel has no priority inheritance. */
int dq_mutex_init(pthread_mutex_t *mutex, bool inherits);
int dq_lock_init(struct lock *lock, uint32_t flags);
void dq_lock_destroy(struct lock *lock);

void dq_lock_contend(struct lock *lock);
void dq_lock_reserve_for_sleeper(struct lock *lock);
/* For a thread that has just been woken, perhaps on the very core that the holder needs. */
void dq_lock_acquire_without_spinning(struct lock *lock);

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
    return owner != 0 && owner == (uintptr_t)pthread_self();
}

/* The same, for a thread that has acquired the lock. */
static inline bool dq_lock_is_nested(const struct lock *lock)
{
    return lock->depth > 0;
}

static inline bool dq_lock_is_reserved(const struct lock *lock)
{
    return atomic_load_explicit(&lock->reserved, memory_order_relaxed);
}

static inline void dq_lock_acquire(struct lock *lock)
{
    if (lock->skipped || dq_lock_is_mine(lock))
        return;
    if (dq_lock_is_reserved(lock) || pthread_mutex_trylock(&lock->mutex) != 0)
        dq_lock_contend(lock);
}

/* Not while it is nested. */
static inline void dq_lock_release(struct lock *lock)
{
    if (lock->skipped)
        return;
    if (atomic_load_explicit(&lock->sleepers, memory_order_relaxed) > 0)
        dq_lock_reserve_for_sleeper(lock);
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
