/* The queue's lock: a mutex that starves nobody, and that a thread can hold across calls. */
#ifndef DQ_LOCK_H
#define DQ_LOCK_H

#include "check.h"
#include "nanoseconds.h"

#include <pthread.h>
#include <stdatomic.h>

/* A consumer's call takes items or ends work on them. Any other call is a producer's. */
enum caller {
    PRODUCER,
    CONSUMER,
};

/* The owner of a DELAYQ_SINGLE_THREAD queue's lock, for good. No thread has this name. */
#define EVERY_THREAD UINTPTR_MAX

struct lock {
    pthread_mutex_t mutex; /* Exclusion is its job alone. */
    /*
     * Whose calls skip the mutex: the thread inside delayq_lock, EVERY_THREAD, or else 0. Others
     * read it without the mutex, which is sound as only a thread itself stores or clears its own
     * name.
     */
    atomic_uintptr_t owner;
    unsigned depth;       /* Of delayq_lock. */
    atomic_bool claimed;  /* A thread is asleep on the mutex, and is to be the next to get it. */
    bool inherits;        /* DELAYQ_PRIO_INHERIT */
    uint64_t slept;       /* Nanoseconds, by all threads together. */
    pthread_mutex_t gate; /* Held by the thread that has the claim. */
    pthread_mutex_t producer_gate; /* Lets one producer at a time wait for `gate`. */
    uintptr_t holder;              /* Of the mutex. Only builds with checks record it. */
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

static inline uintptr_t dq_this_thread(void)
{
    return (uintptr_t)pthread_self();
}

static inline uintptr_t dq_lock_owner(const struct lock *lock)
{
    return atomic_load_explicit(&lock->owner, memory_order_relaxed);
}

static inline bool dq_lock_is_skipped(const struct lock *lock)
{
    return dq_lock_owner(lock) == EVERY_THREAD;
}

/* Whether this thread is inside delayq_lock. */
static inline bool dq_lock_is_mine(const struct lock *lock)
{
    uintptr_t owner = dq_lock_owner(lock);
    return RARELY(owner != 0) &&
           (owner == EVERY_THREAD ? lock->depth > 0 : owner == dq_this_thread());
}

#define CHECK_LOCKED(lock) CHECK(dq_lock_is_skipped(lock) || (lock)->holder == dq_this_thread())

static inline bool dq_lock_try(struct lock *lock)
{
    return !RARELY(atomic_load_explicit(&lock->claimed, memory_order_relaxed)) &&
           pthread_mutex_trylock(&lock->mutex) == 0;
}

ALWAYS_INLINE void dq_lock_acquire(struct lock *lock, enum caller caller)
{
    uintptr_t owner = dq_lock_owner(lock);
    if (RARELY(owner != 0) && (owner == EVERY_THREAD || owner == dq_this_thread()))
        return;
    if (RARELY(!dq_lock_try(lock)))
        dq_lock_contend(lock, caller);
    CHECK((lock->holder = dq_this_thread()) != 0);
}

/* Inside delayq_lock it does nothing. */
static inline void dq_lock_release(struct lock *lock)
{
    CHECK_LOCKED(lock);
    if (RARELY(dq_lock_owner(lock) != 0))
        return;
    CHECK((lock->holder = 0) == 0);
    pthread_mutex_unlock(&lock->mutex);
}

/* Above 0, the holder keeps the lock between calls. */
static inline void dq_lock_set_depth(struct lock *lock, unsigned depth)
{
    CHECK_LOCKED(lock);
    lock->depth = depth;
    if (!dq_lock_is_skipped(lock))
        atomic_store_explicit(&lock->owner, depth > 0 ? dq_this_thread() : 0, memory_order_relaxed);
}

#endif
