/* The queue's lock: a mutex that starves nobody, and that a thread can hold across calls. */
#ifndef DQ_LOCK_H
#define DQ_LOCK_H

#include "times.h"

#include <pthread.h>
#include <stdatomic.h>

/* A consumer's call takes items or ends work on them. Any other call is a producer's. */
enum caller {
    PRODUCER,
    CONSUMER,
};

struct lock {
    pthread_mutex_t mutex; /* Exclusion is its job alone. */
    /*
     * The thread inside delayq_lock, else 0. Others read it without the mutex, which is sound as
     * only a thread itself ever stores or clears its own name.
     */
    atomic_uintptr_t owner;
    unsigned depth;       /* Of delayq_lock. */
    bool skipped;         /* DELAYQ_SINGLE_THREAD */
    bool inherits;        /* DELAYQ_PRIO_INHERIT */
    atomic_bool claimed;  /* A thread is asleep on the mutex, and is to be the next to get it. */
    uint64_t slept;       /* Nanoseconds, by all threads together. */
    pthread_mutex_t gate; /* Held by the thread that has the claim. */
    pthread_mutex_t producer_gate; /* Lets one producer at a time wait for `gate`. */
};

/* These two fail with -ENOTSUP if the kernel has no priority inheritance. */
int dq_mutex_init(pthread_mutex_t *mutex, bool inherits);
int dq_lock_init(struct lock *lock, uint32_t flags);
/* For a child of fork: forgets the threads that were waiting. */
void dq_lock_open_gates(struct lock *lock);
void dq_lock_destroy(struct lock *lock);

void dq_lock_contend(struct lock *lock, enum caller caller);

/* One pause of a busy wait. */
static inline void dq_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Whether this thread is inside delayq_lock. */
static inline bool dq_lock_is_mine(const struct lock *lock)
{
    uintptr_t owner = atomic_load_explicit(&lock->owner, memory_order_relaxed);
    return RARELY(owner != 0) && owner == (uintptr_t)pthread_self();
}

static inline bool dq_lock_try(struct lock *lock)
{
    return !atomic_load_explicit(&lock->claimed, memory_order_relaxed) &&
           pthread_mutex_trylock(&lock->mutex) == 0;
}

static inline void dq_lock_acquire(struct lock *lock, enum caller caller)
{
    if (RARELY(lock->skipped) || dq_lock_is_mine(lock))
        return;
    if (RARELY(!dq_lock_try(lock)))
        dq_lock_contend(lock, caller);
}

/* Not inside delayq_lock. */
static inline void dq_lock_release(struct lock *lock)
{
    if (!RARELY(lock->skipped))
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
