/* The public calls on a queue as a whole: its life cycle, lock, memory and clock. */
#include "../platform.h"

#include "hash.h"
#include "queue.h"

#include <delayq/timer.h>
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

static int create(delayq **queue, const struct delayq_options *options, uint32_t more_flags)
{
    static const struct delayq_options defaults;
    if (!options)
        options = &defaults;
    if (!queue || !are_valid(options))
        return -EINVAL;
    void *memory;
    if (posix_memalign(&memory, alignof(delayq), sizeof(delayq)) != 0)
        return -ENOMEM;
    delayq *made = memory;
    uint32_t flags = options->flags | more_flags;
    struct clock clock = dq_clock(options->clock);
    *made = (delayq){
        .generation = dq_generation,
        .references = 1,
        .flags = (uint8_t)flags,
        .slack = options->slack,
        .spin = options->spin,
        .store = dq_store(options->capacity ? (uint32_t)options->capacity : CAPACITY_LIMIT,
                          dq_id_seed(made), flags & DELAYQ_HOLD),
        .clock = clock,
        .unrounded_until = AT_ONCE,
        .postponing = {.generation = dq_generation,
                       .clock = clock.id,
                       .is_manual = clock.is_manual,
                       .has_slack = options->slack > 0},
        .descriptor = dq_descriptor(flags & DELAYQ_LAZY_REARM),
    };
    int error = dq_lock_init(&made->lock, flags);
    if (error < 0) {
        free(made);
        return error;
    }
    dq_lock_acquire(&made->lock, PRODUCER);
    dq_settle_and_unlock(made);
    *queue = made;
    return 0;
}

int delayq_create(delayq **queue, const struct delayq_options *options)
{
    return create(queue, options, 0);
}

int delayq_create_timers(delayq **queue, const struct delayq_options *options)
{
    return create(queue, options, FOR_TIMERS | DELAYQ_HOLD);
}

void delayq_close(delayq *queue)
{
    if (dq_enter(queue, PRODUCER) < 0)
        return;
    queue->closed = true;
    atomic_store(&queue->postponing.generation, 0);
    dq_note_change(queue);
    dq_leave(queue);
}

void delayq_lock(delayq *queue)
{
    if (dq_enter(queue, PRODUCER) == 0)
        dq_lock_set_depth(&queue->lock, queue->lock.depth + 1);
}

void delayq_unlock(delayq *queue)
{
    if (!queue || !dq_lock_is_mine(&queue->lock) || (!dq_is_usable(queue) && dq_adopt(queue) < 0))
        return;
    dq_lock_set_depth(&queue->lock, queue->lock.depth - 1);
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
    atomic_store(&queue->postponing.manual_time, queue->clock.last_reading);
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
