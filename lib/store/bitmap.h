/* A bit for each slot, with summaries that find the next set or clear one quickly. */
#ifndef DQ_BITMAP_H
#define DQ_BITMAP_H

#include "block.h"

#define WORD_BITS 64
#define SUMMARY_LEVELS 2

/* A bit for each of 64 entries in the level below. */
struct summary {
    uint64_t any;  /* Some bit under it is set. */
    uint64_t full; /* All are. */
};

struct bitmap {
    struct block words;
    struct block summaries[SUMMARY_LEVELS];
};

static inline uint64_t dq_bitmap_word(const struct bitmap *bitmap, uint32_t word)
{
    return ((const uint64_t *)bitmap->words.base)[word];
}

void dq_bitmap_summarize(struct bitmap *bitmap, uint32_t word);

/* Returns the new word. The summaries change only if it was or becomes empty or full. */
static inline uint64_t dq_bitmap_flip(struct bitmap *bitmap, uint32_t word, uint64_t bits)
{
    uint64_t old = dq_bitmap_word(bitmap, word);
    ((uint64_t *)bitmap->words.base)[word] = old ^ bits;
    if (old + 1 <= 1 || (old ^ bits) + 1 <= 1)
        dq_bitmap_summarize(bitmap, word);
    return old ^ bits;
}

/* The lowest word that has a clear bit. Bits from `end` on count as clear. */
uint32_t dq_bitmap_first_not_full(const struct bitmap *bitmap, uint32_t end);
/* The lowest set bit from `bit` on. If there is none before `end`, a number from `end` on. */
uint32_t dq_bitmap_next(const struct bitmap *bitmap, uint32_t bit, uint32_t end);

#endif
