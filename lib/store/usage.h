/* Which slots are in use: a bitmap, with summaries that find the next free or used word quickly. */
#ifndef DQ_USAGE_H
#define DQ_USAGE_H

#include "block.h"

#define WORD_BITS 64
#define NO_WORD UINT32_MAX
#define SUMMARY_LEVELS 2

/* A bit for each of 64 entries in the level below. */
struct summary {
    uint64_t used; /* Some slot under it is in use. */
    uint64_t full; /* All are. */
};

struct usage {
    struct block words; /* A bit for each slot. */
    struct block summaries[SUMMARY_LEVELS];
};

static inline uint64_t dq_usage_word(const struct usage *usage, uint32_t word)
{
    return ((const uint64_t *)usage->words.base)[word];
}

void dq_usage_set_word(struct usage *usage, uint32_t word, uint64_t bits);

/* The summaries change only when a word stops being full, or becomes empty. */
static inline void dq_usage_free(struct usage *usage, uint32_t word, uint64_t bits)
{
    uint64_t old = dq_usage_word(usage, word);
    if (old == UINT64_MAX || old == bits)
        dq_usage_set_word(usage, word, old - bits);
    else
        ((uint64_t *)usage->words.base)[word] = old - bits;
}

/* These look at the first `count` words. The lowest that has a free slot, or else `count`. */
uint32_t dq_usage_first_open(const struct usage *usage, uint32_t count);
/* The lowest from `word` on that has a slot in use, or else `count`. */
uint32_t dq_usage_next_used(const struct usage *usage, uint32_t word, uint32_t count);

#endif
