/* Makes the lock, and waits for it when it is busy. */
#include "../platform.h"

#include "lock.h"

/* Pauses between tries. */
#define FIRST_BACKOFF 16
#define LAST_BACKOFF 512
/* Time enough for a sleeper to wake and make its call. */
#define NAP DELAYQ_US(200)
#define MOST_DOUBLINGS 16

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

/*
 * A mutex goes to whoever asks first after an unlock, so a thread that has to be woken always loses
 * to one that is running. A nap evens that out. Each takes twice as many calls as the last, so that
 * a sleeper which has stalled does not slow the rest.
 */
void dq_lock_charge_for_sleeper(struct lock *lock, uint32_t calls)
{
    if (atomic_load_explicit(&lock->sleepers, memory_order_relaxed) > 0)
        lock->debt += calls * (DEBT_LIMIT / CALLS_BEFORE_NAP >> lock->naps);
}

/* With inheritance the kernel hands the mutex over, and a real-time thread must not nap. */
bool dq_lock_collect_debt(struct lock *lock)
{
    dq_lock_charge_for_sleeper(lock, 1);
    if (lock->debt < DEBT_LIMIT)
        return false;
    lock->debt = 0;
    if (lock->naps < MOST_DOUBLINGS)
        lock->naps++;
    return !lock->inherits;
}

/* Not sched_yield, which returns at once if the other thread is waking on another core. */
void dq_step_aside(void)
{
    struct timespec nap = dq_timespec(NAP);
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    clock_nanosleep(CLOCK_MONOTONIC, 0, &nap, NULL);
    pthread_setcancelstate(cancel_state, &cancel_state);
}

static void sleep_for_mutex(struct lock *lock)
{
    int64_t start = dq_now(CLOCK_MONOTONIC);
    atomic_fetch_add_explicit(&lock->sleepers, 1, memory_order_relaxed);
    pthread_mutex_lock(&lock->mutex);
    atomic_fetch_sub_explicit(&lock->sleepers, 1, memory_order_relaxed);
    dq_lock_forgive(lock);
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
        if (pthread_mutex_trylock(&lock->mutex) == 0)
            return;
    }
    sleep_for_mutex(lock);
}
