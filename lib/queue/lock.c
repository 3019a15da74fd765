/* Waits for a busy lock. */
#include "../platform.h"

#include "lock.h"

#define FIRST_BACKOFF 16
#define LAST_BACKOFF 512

/*
 * A call holds the mutex for far less time than it takes to sleep and be woken. Staying away for
 * longer each time also lets the holder make a run of calls with the queue in its own cache.
 */
void dq_lock_contend(struct lock *lock)
{
    for (int pauses = FIRST_BACKOFF; pauses <= LAST_BACKOFF; pauses *= 2) {
        for (int i = 0; i < pauses; i++)
            dq_relax();
        if (pthread_mutex_trylock(&lock->mutex) == 0)
            return;
    }
    pthread_mutex_lock(&lock->mutex);
}
