/* Keeps and searches the bitmap of slots in use. */
#include "../platform.h"

#include "usage.h"

#define ALL UINT64_MAX

static struct summary *summary_at(const struct usage *usage, int level, uint32_t index)
{
    return (struct summary *)usage->summaries[level].base + index;
}

static uint64_t with_bit(uint64_t bits, uint32_t index, bool value)
{
    return (bits & ~(UINT64_C(1) << index % WORD_BITS)) | (uint64_t)value << index % WORD_BITS;
}

void dq_usage_set_word(struct usage *usage, uint32_t word, uint64_t bits)
{
    ((uint64_t *)usage->words.base)[word] = bits;
    struct summary below = {bits, bits};
    for (int level = 0; level < SUMMARY_LEVELS; level++, word /= WORD_BITS) {
        struct summary *summary = summary_at(usage, level, word / WORD_BITS);
        below = (struct summary){with_bit(summary->used, word, below.used != 0),
                                 with_bit(summary->full, word, below.full == ALL)};
        *summary = below;
    }
}

/* The top level is searched in line: it has one entry for 262,144 slots. */
uint32_t dq_usage_first_open(const struct usage *usage, uint32_t count)
{
    uint32_t index = 0;
    uint32_t span = WORD_BITS * WORD_BITS;
    while (index * span < count && summary_at(usage, 1, index)->full == ALL)
        index++;
    for (int level = 1; level >= 0 && index * span < count; level--) {
        uint64_t open = ~summary_at(usage, level, index)->full;
        index = index * WORD_BITS + (uint32_t)__builtin_ctzll(open);
        span /= WORD_BITS;
    }
    return index * span;
}

uint32_t dq_usage_next_used(const struct usage *usage, uint32_t word, uint32_t count)
{
    while (word < count) {
        uint64_t ahead = summary_at(usage, 0, word / WORD_BITS)->used >> word % WORD_BITS;
        if (ahead != 0)
            return word + (uint32_t)__builtin_ctzll(ahead);
        uint32_t index = word / WORD_BITS;
        ahead = summary_at(usage, 1, index / WORD_BITS)->used >> index % WORD_BITS >> 1;
        index += ahead != 0 ? 1 + (uint32_t)__builtin_ctzll(ahead) : WORD_BITS - index % WORD_BITS;
        word = index * WORD_BITS;
    }
    return count;
}
