/* Cache-aligned memory that, once large, changes size without being copied. */
#include "../platform.h"

#include "block.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static bool is_mapped(size_t size)
{
    return size >= (size_t)64 * 1024;
}

static void *allocate(size_t size)
{
    void *block;
    if (!is_mapped(size))
        return posix_memalign(&block, CACHE_LINE, size) == 0 ? block : NULL;
    block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return block == MAP_FAILED ? NULL : block;
}

void *dq_block_resize(void *old, size_t old_size, size_t size)
{
    if (is_mapped(old_size) && is_mapped(size)) {
        void *moved = mremap(old, old_size, size, MREMAP_MAYMOVE);
        return moved == MAP_FAILED ? NULL : moved;
    }
    void *block = allocate(size);
    if (block && old) {
        memcpy(block, old, old_size < size ? old_size : size);
        dq_block_free(old, old_size);
    }
    return block;
}

void dq_block_free(void *block, size_t size)
{
    if (is_mapped(size))
        munmap(block, size);
    else
        free(block);
}
