/* Makes the seed of a queue's ids, with no system call for randomness. */
#include "../platform.h"

#include "seed.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

/* Every bit of the result depends on every bit of both. The factor is 2^64 / the golden ratio. */
static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash ^= value;
    for (int round = 0; round < 3; round++) {
        hash *= UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return hash;
}

uint64_t dq_id_seed(const void *queue)
{
    static atomic_uint queues_made;
    struct timespec now = {0};
    timespec_get(&now, TIME_UTC);
    /* This encodes the thread's id, which tells a child of fork from its parent. */
    clockid_t thread = 0;
    pthread_getcpuclockid(pthread_self(), &thread);
    uint64_t seed = mix(0, (uintptr_t)queue);
    seed = mix(seed, atomic_fetch_add_explicit(&queues_made, 1, memory_order_relaxed));
    seed = mix(seed, (uint64_t)thread);
    return mix(mix(seed, (uint64_t)now.tv_sec), (uint64_t)now.tv_nsec);
}
