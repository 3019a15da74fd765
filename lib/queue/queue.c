/* The public calls on a queue as a whole: its life cycle, lock, memory and clock. */
#include "../platform.h"

#include "hash.h"
#include "queue.h"

#include <stdlib.h>

#define ALL_FLAGS (DELAYQ_SINGLE_THREAD | DELAYQ_LAZY_REARM | DELAYQ_HOLD | DELAYQ_PRIO_INHERIT)

static bool are_valid(const struct delayq_options *options)
{
    for (size_t i = 0; i < sizeof(options->reserved) / sizeof(*options->reserved); i++)
        if (options->reserved[i] != 0)
            return false;
    return (options->flags & ~(uint32_t)ALL_FLAGS) == 0 && options->capacity <= CAPACITY_LIMIT &&
           options->slack >= 0 && options->spin >= 0 && options->clock <= DELAYQ_CLOCK_MANUAL;
}

uint64_t dq_id_seed(void *queue)
{
    static atomic_uint queues_made;
    struct timespec now = {0};
    timespec_get(&now, TIME_UTC);
    clockid_t thread = 0; /* It encodes the thread's id, which differs in a child of fork. */
    pthread_getcpuclockid(pthread_self(), &thread);
    uint64_t seed = dq_hash((uintptr_t)queue) + atomic_fetch_add(&queues_made, 1);
    seed = dq_hash(dq_hash(seed) + (uint64_t)thread);
    return dq_hash(dq_hash(seed + (uint64_t)now.tv_sec) + (uint64_t)now.tv_nsec);
}

int delayq_create(delayq **queue, const struct delayq_options *options)
{
    static const struct delayq_options defaults;
    if (!options)
        options = &defaults;
    if (!queue || !are_valid(options))
        return -EINVAL;
    delayq *made = malloc(sizeof(*made));
    if (!made)
        return -ENOMEM;
    *made = (delayq){
        .generation = dq_generation,
        .references = 1,
        .flags = (uint8_t)options->flags,
        .slack = options->slack,
        .spin = options->spin,
        .store = dq_store(options->capacity ? (uint32_t)options->capacity : CAPACITY_LIMIT,
                          dq_id_seed(made), options->flags & DELAYQ_HOLD),
        .clock = dq_clock(options->clock),
        .descriptor = dq_descriptor(options->flags & DELAYQ_LAZY_REARM),
    };
    int error = dq_lock_init(&made->lock, options->flags);
    if (error < 0) {
        free(made);
        return error;
    }
    dq_lock_acquire(&made->lock, PRODUCER);
    dq_settle_and_unlock(made);
    *queue = made;
    return 0;
}

void delayq_close(delayq *queue)
{
    if (dq_enter(queue, PRODUCER) < 0)
        return;
    queue->closed = true;
    dq_note_change(queue);
    dq_leave(queue);
}

void dq_drop_reference(delayq *queue)
{
    if (atomic_fetch_sub(&queue->references, 1) == 1)
        free(queue);
}

/* A loop or a dispatch may outlive it, and then finds only that it is destroyed. */
void delayq_destroy(delayq *queue)
{
    if (!queue)
        return;
    atomic_store(&queue->generation, 0);
    queue->unlocked_generation = 0;
    dq_store_release(&queue->store);
    dq_lock_destroy(&queue->lock);
    /* Not disarmed first: a child of fork shares its parent's timer. */
    dq_timerfd_close(queue->descriptor.fd);
    dq_drop_reference(queue);
}

void delayq_lock(delayq *queue)
{
    if (dq_enter(queue, PRODUCER) == 0)
        dq_lock_nest(&queue->lock);
}

void delayq_unlock(delayq *queue)
{
    if (!queue || !dq_lock_is_mine(&queue->lock) || (!dq_is_usable(queue) && dq_adopt(queue) < 0))
        return;
    dq_lock_unnest(&queue->lock);
    dq_leave(queue);
}

int delayq_reserve(delayq *queue, size_t count)
{
    int result = dq_enter(queue, PRODUCER);
    if (result < 0)
        return result;
    result = dq_store_reserve(&queue->store, count);
    dq_leave(queue);
    return result;
}

void delayq_trim(delayq *queue)
{
    if (dq_enter(queue, PRODUCER) < 0)
        return;
    dq_store_trim(&queue->store);
    dq_leave(queue);
}

int64_t delayq_now(delayq *queue)
{
    if (!queue)
        return -EINVAL;
    if (!queue->clock.is_manual)
        return dq_now(queue->clock.id);
    int error = dq_enter(queue, PRODUCER);
    if (error < 0)
        return error;
    int64_t now = dq_clock_read(&queue->clock);
    dq_leave(queue);
    return now;
}

int delayq_advance(delayq *queue, int64_t elapsed)
{
    int error =
        queue && queue->clock.is_manual && elapsed >= 0 ? dq_enter(queue, PRODUCER) : -EINVAL;
    if (error < 0)
        return error;
    queue->clock.last_reading = dq_min(dq_sum(queue->clock.last_reading, elapsed), END_OF_TIME);
    dq_note_change(queue);
    dq_leave(queue);
    return 0;
}

#define QUOTE(number) #number
#define DOTTED(major, minor, patch) QUOTE(major) "." QUOTE(minor) "." QUOTE(patch)

const char *delayq_version(void)
{
    return DOTTED(DELAYQ_VERSION_MAJOR, DELAYQ_VERSION_MINOR, DELAYQ_VERSION_PATCH);
}
