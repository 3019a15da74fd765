/* Makes the lock, and waits for it when it is busy. */
#include "../platform.h"

#include "lock.h"

#include <sched.h>

/* Pauses between tries. */
#define FIRST_BACKOFF 16
#define LAST_BACKOFF 512
/* Time enough for a sleeper to wake. The count ends the wait even if the clock stands still. */
#define RESERVATION DELAYQ_US(150)
#define MOST_YIELDS 1000

int dq_mutex_init(pthread_mutex_t *mutex, bool inherits)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    int error = inherits ? pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT) : 0;
    if (error == 0)
        error = pthread_mutex_init(mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
    return -error;
}

int dq_lock_init(struct lock *lock, uint32_t flags)
{
    *lock = (struct lock){.skipped = flags & DELAYQ_SINGLE_THREAD,
                          .inherits = flags & DELAYQ_PRIO_INHERIT};
    return dq_mutex_init(&lock->mutex, lock->inherits);
}

void dq_lock_destroy(struct lock *lock)
{
    /* A child of fork may find it held, and a held mutex must not be destroyed. */
    if (pthread_mutex_trylock(&lock->mutex) != 0)
        return;
    pthread_mutex_unlock(&lock->mutex);
    pthread_mutex_destroy(&lock->mutex);
}

static void set_reserved(struct lock *lock, bool reserved)
{
    atomic_store_explicit(&lock->reserved, reserved, memory_order_relaxed);
}

/*
 * A mutex goes to whoever asks first after an unlock, so a thread that has to be woken always loses
 * to one that is running. Reserving it evens that out. It is reserved for at most half the time, so
 * that a sleeper which has stalled cannot stop the rest. With inheritance the kernel hands it over.
 */
void dq_lock_reserve_for_sleeper(struct lock *lock)
{
    int64_t now = dq_now(CLOCK_MONOTONIC);
    if (lock->inherits || now < lock->next_reservation)
        return;
    lock->next_reservation = now + 2 * RESERVATION;
    set_reserved(lock, true);
}

static void give_way(struct lock *lock)
{
    int64_t end = dq_now(CLOCK_MONOTONIC) + RESERVATION;
    for (int i = 0; i < MOST_YIELDS && dq_now(CLOCK_MONOTONIC) < end; i++) {
        sched_yield();
        if (!dq_lock_is_reserved(lock))
            return;
    }
    set_reserved(lock, false);
}

static void sleep_for_mutex(struct lock *lock)
{
    int64_t start = dq_now(CLOCK_MONOTONIC);
    atomic_fetch_add_explicit(&lock->sleepers, 1, memory_order_relaxed);
    pthread_mutex_lock(&lock->mutex);
    atomic_fetch_sub_explicit(&lock->sleepers, 1, memory_order_relaxed);
    set_reserved(lock, false);
    lock->slept += (uint64_t)(dq_now(CLOCK_MONOTONIC) - start);
}

/*
 * A call holds the mutex for far less time than it takes to sleep and be woken. Staying away for
 * longer each time also lets the holder make a run of calls with the queue in its own cache. With
 * inheritance that would only put off lending the holder this thread's priority.
 */
void dq_lock_contend(struct lock *lock)
{
    for (int pauses = FIRST_BACKOFF; pauses <= LAST_BACKOFF && !lock->inherits; pauses *= 2) {
        for (int i = 0; i < pauses; i++)
            dq_relax();
        if (dq_lock_is_reserved(lock))
            give_way(lock);
        if (pthread_mutex_trylock(&lock->mutex) == 0)
            return;
    }
    sleep_for_mutex(lock);
}

void dq_lock_acquire_without_spinning(struct lock *lock)
{
    if (pthread_mutex_trylock(&lock->mutex) != 0)
        sleep_for_mutex(lock);
}
