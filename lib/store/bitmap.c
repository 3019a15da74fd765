/* Searches a bitmap by its summaries. */
#include "../platform.h"

#include "bitmap.h"

/* The top level is searched in line: it has one entry for 262,144 bits. */
uint32_t dq_bitmap_first_not_full(const struct bitmap *bitmap, uint32_t end)
{
    uint32_t index = 0;
    uint32_t span = WORD_BITS * WORD_BITS * WORD_BITS;
    while (index * span < end && dq_summary(bitmap, 1, index)->full == UINT64_MAX)
        index++;
    for (int level = 1; level >= 0 && index * span < end; level--) {
        uint64_t open = ~dq_summary(bitmap, level, index)->full;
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
        uint64_t words = dq_summary(bitmap, 0, index)->any >> word % WORD_BITS;
        uint64_t bits = words % 2 ? dq_bitmap_word(bitmap, word) >> bit % WORD_BITS : 0;
        if (bits != 0)
            return bit + (uint32_t)__builtin_ctzll(bits);
        if (words > 1) {
            bit = (word + 1 + (uint32_t)__builtin_ctzll(words >> 1)) * WORD_BITS;
            continue;
        }
        uint64_t ahead = dq_summary(bitmap, 1, index / WORD_BITS)->any >> index % WORD_BITS >> 1;
        index += ahead != 0 ? 1 + (uint32_t)__builtin_ctzll(ahead) : WORD_BITS - index % WORD_BITS;
        bit = index * WORD_BITS * WORD_BITS;
    }
    return bit;
}
