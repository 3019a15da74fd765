/* Keeps a small block in the C heap, and a large one in a mapping of its own. */
#include "../platform.h"

#include "../sanitizers.h"
#include "block.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Linux aligns a mapping of whole page tables, and then mremap moves tables and not pages. */
#define PAGE_TABLE_SPAN ((size_t)2 << 20)

#ifndef MADV_DONTNEED_LOCKED
#define MADV_DONTNEED_LOCKED 24
#endif

static size_t usual_size(size_t size)
{
    if (!dq_block_is_large(size))
        return size;
    return dq_align_up(size, size > PAGE_TABLE_SPAN ? PAGE_TABLE_SPAN : (size_t)getpagesize());
}

/* LeakSanitizer looks for no pointers in a mapping, and ThreadSanitizer does not follow mremap. */
static bool is_mapped(size_t size)
{
    return dq_block_is_large(size) && !dq_is_sanitized();
}

static void release(struct block *block)
{
    if (is_mapped(block->size))
        munmap(block->base, block->size);
    else
        free(block->base);
    *block = (struct block){0};
}

static void *allocate(size_t size)
{
    void *base;
    if (!is_mapped(size)) {
        size_t alignment = dq_block_is_large(size) ? (size_t)getpagesize() : CACHE_LINE;
        return posix_memalign(&base, alignment, size) == 0 ? memset(base, 0, size) : NULL;
    }
    base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return NULL;
    /* Clearing a huge page is a pause, and the kernel would refill trimmed pages to make one. */
    madvise(base, size, MADV_NOHUGEPAGE);
    return base;
}

static bool remap(struct block *block, size_t size)
{
    if (!is_mapped(block->size) || !is_mapped(size))
        return false;
    void *base = mremap(block->base, block->size, size, MREMAP_MAYMOVE);
    if (base == MAP_FAILED)
        return false;
    *block = (struct block){base, size};
    return true;
}

static bool copy(struct block *block, size_t size)
{
    void *base = allocate(size);
    if (!base)
        return false;
    if (block->base)
        memcpy(base, block->base, block->size < size ? block->size : size);
    release(block);
    *block = (struct block){base, size};
    return true;
}

/* A locked mapping cannot grow past RLIMIT_MEMLOCK, but a new one is locked only by MCL_FUTURE. */
static bool resize(struct block *block, size_t size)
{
    return remap(block, size) || copy(block, size);
}

bool dq_block_grow(struct block *block, uint64_t size)
{
    if (size <= block->size)
        return true;
    if (size > PTRDIFF_MAX)
        return false;
    size_t step = block->size / 2;
    /* A longer step could pass `ulimit -v`, and under mlockall the kernel fills it at once. */
    if (is_mapped(block->size) && step > PAGE_TABLE_SPAN)
        step = PAGE_TABLE_SPAN;
    return resize(block, usual_size(size > block->size + step ? (size_t)size : block->size + step));
}

void dq_block_shrink(struct block *block, size_t size)
{
    if (size == 0) {
        release(block);
        return;
    }
    if (usual_size(size) < block->size)
        resize(block, usual_size(size));
    dq_block_discard(block, size, block->size);
}

void dq_block_discard(struct block *block, size_t from, size_t to)
{
    size_t page = (size_t)getpagesize();
    from = dq_align_up(from, page);
    to = to / page * page;
    if (!dq_block_is_large(block->size) || from >= to)
        return;
    /* Locked pages refuse the first advice, and Linux before 5.18 does not know the second. */
    if (madvise((char *)block->base + from, to - from, MADV_DONTNEED) < 0)
        madvise((char *)block->base + from, to - from, MADV_DONTNEED_LOCKED);
}

size_t dq_block_bytes(const struct block *block, size_t used)
{
    return dq_block_is_large(block->size) ? dq_align_up(used, (size_t)getpagesize()) : block->size;
}
