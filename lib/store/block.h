/* A cache-aligned array that starts as zeros. Once large, it changes size without being copied. */
#ifndef DQ_BLOCK_H
#define DQ_BLOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CACHE_LINE 64
/*
 * A large block is whole pages, in a mapping of its own. A process may have only about 65,000
 * mappings, but from 128 KiB malloc would make one too.
 */
#define LARGE_BLOCK ((size_t)120 << 10)

/* All zero when it is empty. */
struct block {
    void *base;
    size_t size;
};

static inline size_t dq_align_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static inline bool dq_block_is_large(size_t size)
{
    return size >= LARGE_BLOCK;
}

/* Makes it at least `size` bytes, with some to spare. Returns false if it cannot. */
bool dq_block_grow(struct block *block, uint64_t size);
/* Frees what lies beyond `size`, or else keeps it. Size 0 cannot fail. */
void dq_block_shrink(struct block *block, size_t size);

/* Gives back the whole pages between two offsets. They may become zeros. */
void dq_block_discard(struct block *block, size_t from, size_t to);

/* The memory that it takes up, if only the first `used` bytes have been touched. */
size_t dq_block_bytes(const struct block *block, size_t used);

#endif
