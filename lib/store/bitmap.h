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

static inline struct summary *dq_summary(const struct bitmap *bitmap, int level, uint32_t index)
{
    return (struct summary *)bitmap->summaries[level].base + index;
}

static inline uint64_t dq_bit(uint32_t index)
{
    return UINT64_C(1) << index % WORD_BITS;
}

static inline void dq_bitmap_set(struct bitmap *bitmap, uint32_t word, uint64_t bits)
{
    uint64_t full = ((uint64_t *)bitmap->words.base)[word] |= bits;
#pragma GCC unroll 2
    for (int level = 0; level < SUMMARY_LEVELS; level++, word /= WORD_BITS) {
        struct summary *summary = dq_summary(bitmap, level, word / WORD_BITS);
        summary->any |= dq_bit(word);
        if (full == UINT64_MAX)
            full = summary->full |= dq_bit(word);
    }
}

static inline void dq_bitmap_clear(struct bitmap *bitmap, uint32_t word, uint64_t bits)
{
    uint64_t old = dq_bitmap_word(bitmap, word);
    uint64_t any = ((uint64_t *)bitmap->words.base)[word] = old & ~bits;
    if (old != UINT64_MAX && any != 0)
        return;
#pragma GCC unroll 2
    for (int level = 0; level < SUMMARY_LEVELS; level++, word /= WORD_BITS) {
        struct summary *summary = dq_summary(bitmap, level, word / WORD_BITS);
        summary->full &= ~dq_bit(word);
        if (any == 0)
            any = summary->any &= ~dq_bit(word);
    }
}

/* The lowest word that has a clear bit. Bits from `end` on count as clear. */
uint32_t dq_bitmap_first_not_full(const struct bitmap *bitmap, uint32_t end);
/* The lowest set bit from `bit` on. If there is none before `end`, a number from `end` on. */
uint32_t dq_bitmap_next(const struct bitmap *bitmap, uint32_t bit, uint32_t end);

#endif
