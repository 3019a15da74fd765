/* Gives back free chunks of slots, and learns how many to keep. */
#include "../platform.h"

#include "reclaim.h"

#include <time.h>

/* Fresh pages cost little beside a pause that is longer than this. */
#define SECONDS_BETWEEN_WAVES 2
#define CALLS_BETWEEN_REVIEWS 256
#define SLOTS_IN_A_REVIEW (16 * CHUNK)

static uint32_t this_second(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint32_t)now.tv_sec;
}

static bool is_free(const struct arrays *arrays, uint32_t chunk)
{
    uint32_t end = chunk + CHUNK;
    return end <= arrays->opened && dq_bitmap_next(&arrays->used, chunk, end) >= end;
}

static void keep_more(struct reclaim *reclaim, const struct arrays *arrays, uint32_t kept)
{
    for (; reclaim->kept < kept; reclaim->kept += CHUNK)
        reclaim->returned -= is_free(arrays, reclaim->kept) ? CHUNK : 0;
}

static void keep_less(struct reclaim *reclaim, struct arrays *arrays, uint32_t kept)
{
    dq_arrays_discard(arrays, kept, kept, reclaim->kept);
    for (; reclaim->kept > kept; reclaim->kept -= CHUNK)
        reclaim->returned += is_free(arrays, reclaim->kept - CHUNK) ? CHUNK : 0;
}

void dq_reclaim_after_free(struct reclaim *reclaim, struct arrays *arrays, uint32_t slot)
{
    uint32_t chunk = slot / CHUNK * CHUNK;
    /* A wave that needs under half of what is kept does not count. */
    if (chunk < reclaim->kept / 2) {
        dq_reclaim_review(reclaim, arrays);
        return;
    }
    if (!is_free(arrays, chunk))
        return;
    uint32_t now = this_second();
    if (now > reclaim->wave_end)
        reclaim->recent = 0;
    reclaim->wave_end = now + SECONDS_BETWEEN_WAVES;
    if (chunk < reclaim->kept)
        return;
    dq_arrays_discard(arrays, reclaim->kept, chunk, chunk + CHUNK);
    reclaim->returned += CHUNK;
    reclaim->recent += CHUNK;
}

/* The lowest free slot is used first, so a free chunk is entered at its start. */
void dq_reclaim_before_use(struct reclaim *reclaim, const struct arrays *arrays, uint32_t slot)
{
    if (slot % CHUNK != 0 || slot < reclaim->kept || !is_free(arrays, slot))
        return;
    reclaim->returned -= CHUNK;
    uint32_t now = this_second();
    if (reclaim->recent == 0 || now > reclaim->wave_end)
        return;
    reclaim->wave_end = now + SECONDS_BETWEEN_WAVES;
    reclaim->recent -= CHUNK;
    reclaim->kept += CHUNK;
}

void dq_reclaim_review(struct reclaim *reclaim, struct arrays *arrays)
{
    uint32_t least = reclaim->reserved > ALWAYS_KEPT ? reclaim->reserved : ALWAYS_KEPT;
    reclaim->calls_to_review = CALLS_BETWEEN_REVIEWS;
    if (reclaim->kept <= least || this_second() <= reclaim->wave_end)
        return;
    uint32_t kept = reclaim->kept - SLOTS_IN_A_REVIEW;
    keep_less(reclaim, arrays, kept > least ? kept : least);
    reclaim->calls_to_review = 0;
}

void dq_reclaim_reserve(struct reclaim *reclaim, const struct arrays *arrays, uint32_t slots)
{
    if (slots > reclaim->reserved)
        reclaim->reserved = (uint32_t)dq_align_up(slots, CHUNK);
    keep_more(reclaim, arrays, reclaim->reserved);
}

void dq_reclaim_all(struct reclaim *reclaim, struct arrays *arrays)
{
    dq_arrays_shrink(arrays);
    *reclaim = (struct reclaim){.kept = (uint32_t)dq_align_up(arrays->opened, CHUNK)};
    keep_less(reclaim, arrays, 0);
}
