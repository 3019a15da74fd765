/* Cache-aligned memory that, once large, changes size without being copied. */
#ifndef DQ_BLOCK_H
#define DQ_BLOCK_H

#include <stddef.h>

#define CACHE_LINE 64

/* As realloc, for a size above 0. A new block has `old` NULL and `old_size` 0. */
void *dq_block_resize(void *old, size_t old_size, size_t size);
void dq_block_free(void *block, size_t size);

#endif
