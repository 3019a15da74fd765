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

/* Notes that the slots below `end` are in use, or soon will be. */
void dq_memory_fill_holes(struct store *store, uint32_t end);
size_t dq_memory_bytes(const struct store *store);

#endif
