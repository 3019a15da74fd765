/*
 * Decides when memory goes back to the system. Slots go back by the chunk, as soon as one is free,
 * so no call does much and none is needed after the last item has left. The lowest are kept: those
 * that are reserved, and as many as a load that comes in waves has lately needed again.
 */
#ifndef DQ_RECLAIM_H
#define DQ_RECLAIM_H

#include "arrays.h"

#define CHUNK 512
#define ALWAYS_KEPT (256 * CHUNK)

/* The counts are of slots, in whole chunks. */
struct reclaim {
    uint32_t kept;           /* Every free chunk from here on has been given back. */
    uint32_t returned;       /* Those chunks. */
    uint32_t reserved;       /* At most `kept`. */
    uint32_t recent;         /* Given back in this wave, and not needed again yet. */
    uint32_t wave_end;       /* The wave is over after this second of the monotonic clock. */
    int32_t calls_to_review; /* Below 0 once one is due. */
};

/* Call these when the word of slots from `slot` has become free, and before it is taken. */
void dq_reclaim_after_free(struct reclaim *reclaim, struct arrays *arrays, uint32_t slot);
void dq_reclaim_before_use(struct reclaim *reclaim, const struct arrays *arrays, uint32_t slot);
void dq_reclaim_reserve(struct reclaim *reclaim, const struct arrays *arrays, uint32_t slots);
void dq_reclaim_all(struct reclaim *reclaim, struct arrays *arrays);

/* Counts a call that sets a deadline or looks for the head. Returns whether a review is due. */
static inline bool dq_reclaim_count_call(struct reclaim *reclaim)
{
    return RARELY(--reclaim->calls_to_review < 0);
}

/* Gives back a little of what was kept for waves, if they have stopped. */
void dq_reclaim_review(struct reclaim *reclaim, struct arrays *arrays);

#endif
