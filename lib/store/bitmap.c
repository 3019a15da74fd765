/* Keeps and searches a bitmap and its summaries. */
#include "../platform.h"

#include "bitmap.h"

#define ALL UINT64_MAX

static struct summary *summary_at(const struct bitmap *bitmap, int level, uint32_t index)
{
    return (struct summary *)bitmap->summaries[level].base + index;
}

static uint64_t with_bit(uint64_t bits, uint32_t index, bool value)
{
    return (bits & ~(UINT64_C(1) << index % WORD_BITS)) | (uint64_t)value << index % WORD_BITS;
}

void dq_bitmap_summarize(struct bitmap *bitmap, uint32_t word)
{
    struct summary below = {dq_bitmap_word(bitmap, word), dq_bitmap_word(bitmap, word)};
    for (int level = 0; level < SUMMARY_LEVELS; level++, word /= WORD_BITS) {
        struct summary *summary = summary_at(bitmap, level, word / WORD_BITS);
        below = (struct summary){with_bit(summary->any, word, below.any != 0),
                                 with_bit(summary->full, word, below.full == ALL)};
        *summary = below;
    }
}

/* The top level is searched in line: it has one entry for 262,144 bits. */
uint32_t dq_bitmap_first_not_full(const struct bitmap *bitmap, uint32_t end)
{
    uint32_t index = 0;
    uint32_t span = WORD_BITS * WORD_BITS * WORD_BITS;
    while (index * span < end && summary_at(bitmap, 1, index)->full == ALL)
        index++;
    for (int level = 1; level >= 0 && index * span < end; level--) {
        uint64_t open = ~summary_at(bitmap, level, index)->full;
        index = index * WORD_BITS + (uint32_t)__builtin_ctzll(open);
        span /= WORD_BITS;
    }
    return index * span / WORD_BITS;
}

/* Each pass skips to the next bit, word or 64 words that may have a bit set. */
uint32_t dq_bitmap_next(const struct bitmap *bitmap, uint32_t bit, uint32_t end)
{
    while (bit < end) {
        uint32_t word = bit / WORD_BITS;
        uint32_t index = word / WORD_BITS;
        uint64_t words = summary_at(bitmap, 0, index)->any >> word % WORD_BITS;
        uint64_t bits = words % 2 ? dq_bitmap_word(bitmap, word) >> bit % WORD_BITS : 0;
        if (bits != 0)
            return bit + (uint32_t)__builtin_ctzll(bits);
        if (words > 1) {
            bit = (word + 1 + (uint32_t)__builtin_ctzll(words >> 1)) * WORD_BITS;
            continue;
        }
        uint64_t ahead = summary_at(bitmap, 1, index / WORD_BITS)->any >> index % WORD_BITS >> 1;
        index += ahead != 0 ? 1 + (uint32_t)__builtin_ctzll(ahead) : WORD_BITS - index % WORD_BITS;
        bit = index * WORD_BITS * WORD_BITS;
    }
    return bit;
}
