/* Sizes the store's arrays, and gives back the pages that hold no item. */
#ifndef DQ_MEMORY_H
#define DQ_MEMORY_H

#include "store.h"

static inline uint32_t dq_words_for(uint32_t slots)
{
    return (slots + WORD_BITS - 1) / WORD_BITS;
}

/* Adds a group of free slots at the end. Fails with -ENOMEM. */
int dq_memory_open_group(struct store *store);
/* Drops the groups after the last item, and the empty pages before it. There must be no spares. */
void dq_memory_trim(struct store *store);

/* Call it when a word of slots that were all free comes into use. */
void dq_memory_fill_hole(struct store *store, uint32_t word);
size_t dq_memory_bytes(const struct store *store);

#endif
