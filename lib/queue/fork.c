/*
 * What a child of fork can do with a queue that it has inherited.
 *
 * It shares its parent's timerfd, so it must not use a queue that has one. And it has none of its
 * parent's other threads, so a queue that one of them had locked may be half changed for ever. Any
 * other queue becomes the child's own at its first call.
 */
#include "../platform.h"

#include "circles.h"
#include "timer_state.h"

unsigned dq_generation = 1;
static pthread_t forking_thread;
static pthread_mutex_t adopting = PTHREAD_MUTEX_INITIALIZER;

static void on_fork_in_child(void)
{
    dq_generation++;
    forking_thread = pthread_self();
    adopting = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    dq_reset_circles();
}

/* Handlers run in the order that they came, and the program's own may call the library. */
__attribute__((constructor(101))) static void watch_for_forks(void)
{
    dq_reset_circles();
    pthread_atfork(NULL, NULL, on_fork_in_child);
}

/*
 * Whether the thread that forked was inside delayq_lock, and so has it still. But a mutex that
 * inherits priority knows its holder by a number that the fork has changed.
 */
static bool has_lock_from_parent(const struct lock *lock)
{
    return dq_lock_owner(lock) == (uintptr_t)forking_thread && !lock->inherits;
}

/* Nobody else would: the threads that were running them are gone. */
static void end_runs(delayq *queue)
{
    for (uint32_t slot = 0; (slot = dq_store_next_held(&queue->store, slot)) != NO_SLOT; slot++)
        dq_end_run(queue, dq_store_held_item(&queue->store, slot).id, false);
}

/* Any thread may: until the last step, every call on the queue waits for `adopting`. */
static int adopt(delayq *queue)
{
    struct lock *lock = &queue->lock;
    bool in_batch = has_lock_from_parent(lock);
    if (dq_descriptor_is_open(&queue->descriptor) ||
        (!in_batch && pthread_mutex_trylock(&lock->mutex) != 0))
        return -ECHILD;
    CHECK((lock->holder = dq_this_thread()) != 0);
    dq_lock_open_gates(lock);
    queue->waiters = (struct waiters){0};
    queue->handlers = NULL;
    queue->dispatches = 0;
    if (dq_is_for_timers(queue))
        end_runs(queue);
    dq_note_change(queue);
    atomic_store(&queue->postponing.generation, queue->closed ? 0 : dq_generation);
    CHECK((lock->holder = (uintptr_t)forking_thread) != 0);
    if (!in_batch)
        pthread_mutex_unlock(&lock->mutex);
    atomic_store(&queue->generation, dq_generation);
    return 0;
}

int dq_queue_error(const delayq *queue)
{
    if (dq_is_usable(queue))
        return 0;
    return atomic_load(&queue->generation) == 0 ? -ESHUTDOWN : -ECHILD;
}

int dq_adopt(delayq *queue)
{
    pthread_mutex_lock(&adopting);
    int error = dq_queue_error(queue);
    if (error == -ECHILD)
        error = adopt(queue);
    pthread_mutex_unlock(&adopting);
    return error;
}
