/* A mutex that backs off before it blocks, and that one thread can hold across calls. */
#ifndef DQ_LOCK_H
#define DQ_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct lock {
    pthread_mutex_t mutex;
    /*
     * The thread inside delayq_lock, else 0. Others read it without the mutex, which is sound as
     * only a thread itself ever stores or clears its own name.
     */
    atomic_uintptr_t owner;
    unsigned depth; /* Of delayq_lock. */
    bool skipped;   /* DELAYQ_SINGLE_THREAD: the mutex is not used. */
};

static inline void dq_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static inline bool dq_lock_is_mine(const struct lock *lock)
{
    uintptr_t owner = atomic_load_explicit(&lock->owner, memory_order_relaxed);
    return owner != 0 && owner == (uintptr_t)pthread_self();
}

void dq_lock_contend(struct lock *lock);

static inline void dq_lock_acquire(struct lock *lock)
{
    if (!lock->skipped && !dq_lock_is_mine(lock) && pthread_mutex_trylock(&lock->mutex) != 0)
        dq_lock_contend(lock);
}

/* Not while it is nested. */
static inline void dq_lock_release(struct lock *lock)
{
    if (!lock->skipped)
        pthread_mutex_unlock(&lock->mutex);
}

static inline bool dq_lock_is_skipped(const struct lock *lock)
{
    return lock->skipped;
}

static inline bool dq_lock_is_nested(const struct lock *lock)
{
    return lock->depth > 0;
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
