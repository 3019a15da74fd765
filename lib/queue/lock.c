/*
 * Makes the lock, and waits for it when it is busy.
 *
 * A mutex goes to whoever asks first after an unlock, so a thread that has to be woken would always
 * lose to one that is running. So a thread that must sleep first claims the lock, and then no
 * newcomer tries it. Threads wait at a gate for their turn to claim. Producers pass a gate of their
 * own before that one, so however many there are, at most one is ahead of a consumer.
 */
#include "../platform.h"

#include "lock.h"

/* Pauses between tries. */
#define FIRST_BACKOFF 16
#define LAST_BACKOFF 512
/* How long to sleep before asking whether the thread ahead is frozen, say in a signal handler. */
#define LONGEST_SLEEP DELAYQ_MS(20)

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

static void set_claimed(struct lock *lock, bool claimed)
{
    atomic_store_explicit(&lock->claimed, claimed, memory_order_relaxed);
}

void dq_lock_open_gates(struct lock *lock)
{
    pthread_mutex_init(&lock->gate, NULL);
    pthread_mutex_init(&lock->producer_gate, NULL);
    set_claimed(lock, false);
}

int dq_lock_init(struct lock *lock, uint32_t flags)
{
    *lock = (struct lock){.owner = flags & DELAYQ_SINGLE_THREAD ? EVERY_THREAD : 0,
                          .inherits = flags & DELAYQ_PRIO_INHERIT};
    dq_lock_open_gates(lock);
    return dq_mutex_init(&lock->mutex, lock->inherits);
}

/* A child of fork may find it held, and a held mutex must not be destroyed. */
static void destroy_if_free(pthread_mutex_t *mutex)
{
    if (pthread_mutex_trylock(mutex) != 0)
        return;
    pthread_mutex_unlock(mutex);
    pthread_mutex_destroy(mutex);
}

void dq_lock_destroy(struct lock *lock)
{
    destroy_if_free(&lock->mutex);
    destroy_if_free(&lock->gate);
    destroy_if_free(&lock->producer_gate);
}

/*
 * A call holds the mutex for far less time than it takes to sleep and be woken. Staying away for
 * longer each time also lets the holder make a run of calls with the queue in its own cache.
 */
static bool spin_for(struct lock *lock, enum caller caller)
{
    /* If both sides find the holder preempted, the consumer is then the first to claim. */
    int last_backoff = caller == CONSUMER ? LAST_BACKOFF / 2 : LAST_BACKOFF;
    for (int pauses = FIRST_BACKOFF; pauses <= last_backoff; pauses *= 2) {
        for (int i = 0; i < pauses; i++)
            dq_relax();
        if (dq_lock_try(lock))
            return true;
    }
    return false;
}

/* On the wall clock, as musl and ThreadSanitizer lack pthread_mutex_clocklock. */
static bool lock_soon(pthread_mutex_t *mutex)
{
    struct timespec limit = dq_timespec(dq_now(CLOCK_REALTIME) + LONGEST_SLEEP);
    return pthread_mutex_timedlock(mutex, &limit) == 0;
}

/* Returns false if it took the lock itself instead, which a frozen thread had left unused. */
static bool pass_gate(struct lock *lock, pthread_mutex_t *gate)
{
    while (!lock_soon(gate)) {
        if (pthread_mutex_trylock(&lock->mutex) == 0) {
            set_claimed(lock, false);
            return false;
        }
    }
    return true;
}

static void claim(struct lock *lock)
{
    if (!pass_gate(lock, &lock->gate))
        return;
    /* Again after each sleep, in case this thread was taken for a frozen one. */
    do
        set_claimed(lock, true);
    while (!lock_soon(&lock->mutex));
    set_claimed(lock, false);
    pthread_mutex_unlock(&lock->gate);
}

static void claim_as_producer(struct lock *lock)
{
    if (!pass_gate(lock, &lock->producer_gate))
        return;
    claim(lock);
    pthread_mutex_unlock(&lock->producer_gate);
}

void dq_lock_contend(struct lock *lock, enum caller caller)
{
    if (!lock->inherits && spin_for(lock, caller))
        return;
    int64_t start = dq_now(CLOCK_MONOTONIC);
    /* With inheritance the kernel hands the mutex over, and lends priority only to its holder. */
    if (lock->inherits)
        pthread_mutex_lock(&lock->mutex);
    else if (caller == CONSUMER)
        claim(lock);
    else
        claim_as_producer(lock);
    lock->slept += (uint64_t)(dq_now(CLOCK_MONOTONIC) - start);
}
