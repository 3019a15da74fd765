/* The queue's lock: a mutex that starves nobody, and that a thread can hold across calls. */
#ifndef DQ_LOCK_H
#define DQ_LOCK_H

#include "nanoseconds.h"

#include <pthread.h>
#include <stdatomic.h>

/* A consumer's call takes items or ends work on them. Any other call is a producer's. */
enum caller {
    PRODUCER,
    CONSUMER,
};

/* The reasons for which a call may not need to take the mutex. */
enum lock_state {
    SKIPPED = 1 << 0,  /* DELAYQ_SINGLE_THREAD */
    IN_BATCH = 1 << 1, /* A thread is inside delayq_lock. */
};

struct lock {
    pthread_mutex_t mutex; /* Exclusion is its job alone. */
    /*
     * The thread inside delayq_lock, else 0. Others read it without the mutex, which is sound as
     * only a thread itself ever stores or clears its own name.
     */
    atomic_uintptr_t owner;
    unsigned depth;       /* Of delayq_lock. */
    atomic_uchar state;   /* Only the holder changes it. */
    atomic_bool claimed;  /* A thread is asleep on the mutex, and is to be the next to get it. */
    bool inherits;        /* DELAYQ_PRIO_INHERIT */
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

/* Whether any of these states holds. */
static inline bool dq_lock_is(const struct lock *lock, unsigned states)
{
    return atomic_load_explicit(&lock->state, memory_order_relaxed) & states;
}

static inline bool dq_lock_try(struct lock *lock)
{
    return !RARELY(atomic_load_explicit(&lock->claimed, memory_order_relaxed)) &&
           pthread_mutex_trylock(&lock->mutex) == 0;
}

ALWAYS_INLINE void dq_lock_acquire(struct lock *lock, enum caller caller)
{
    if (RARELY(dq_lock_is(lock, SKIPPED | IN_BATCH)) &&
        (dq_lock_is(lock, SKIPPED) || dq_lock_is_mine(lock)))
        return;
    if (RARELY(!dq_lock_try(lock)))
        dq_lock_contend(lock, caller);
}

/* Inside delayq_lock it does nothing. */
static inline void dq_lock_release(struct lock *lock)
{
    if (!RARELY(dq_lock_is(lock, SKIPPED | IN_BATCH)))
        pthread_mutex_unlock(&lock->mutex);
}

/* `owner` is the caller as it starts a batch, or 0 as it ends one. */
static inline void dq_lock_set_owner(struct lock *lock, uintptr_t owner)
{
    unsigned char state = atomic_load_explicit(&lock->state, memory_order_relaxed);
    atomic_store_explicit(&lock->state, state ^ IN_BATCH, memory_order_relaxed);
    atomic_store_explicit(&lock->owner, owner, memory_order_relaxed);
}

static inline void dq_lock_nest(struct lock *lock)
{
    if (lock->depth++ == 0)
        dq_lock_set_owner(lock, (uintptr_t)pthread_self());
}

static inline void dq_lock_unnest(struct lock *lock)
{
    if (--lock->depth == 0)
        dq_lock_set_owner(lock, 0);
}

#endif
