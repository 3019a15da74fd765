/* Keeps a list of the library's blocks, and counts its requests for them. */
#include "blocks.h"

#include "queue/hash.h"
#include "support/check.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct requests requests;

static struct watched {
    void *base;
    size_t size;
    uint64_t hash;
} list[256];
static int count;

static void add(void *base, size_t size)
{
    assert_true(count < COUNT_OF(list));
    list[count++] = (struct watched){base, size, 0};
}

static void forget(void *base)
{
    for (int i = 0; i < count; i++)
        if (list[i].base == base)
            list[i] = list[--count];
}

static bool count_and_refuse(size_t size)
{
    requests.resizes++;
    return size >= 64 << 10 && ++requests.large > requests.last_large && requests.last_large != 0;
}

int __real_posix_memalign(void **base, size_t alignment, size_t size);
int __wrap_posix_memalign(void **base, size_t alignment, size_t size)
{
    requests.copied += size;
    int error = count_and_refuse(size) ? ENOMEM : __real_posix_memalign(base, alignment, size);
    if (error == 0)
        add(*base, size);
    return error;
}

void __real_free(void *base);
void __wrap_free(void *base)
{
    forget(base);
    __real_free(base);
}

void *__real_mmap(void *at, size_t size, int access, int flags, int fd, off_t offset);
void *__wrap_mmap(void *at, size_t size, int access, int flags, int fd, off_t offset)
{
    requests.mappings++;
    if (size > requests.largest_mapping)
        requests.largest_mapping = size;
    void *base =
        count_and_refuse(size) ? MAP_FAILED : __real_mmap(at, size, access, flags, fd, offset);
    if (base != MAP_FAILED)
        add(base, size);
    return base;
}

void *__real_mremap(void *old, size_t old_size, size_t size, int flags);
void *__wrap_mremap(void *old, size_t old_size, size_t size, int flags)
{
    requests.resizes++;
    requests.mappings++;
    if (size > old_size + requests.longest_extension)
        requests.longest_extension = size - old_size;
    /* Else the kernel would move it page by page. */
    if (size > 2 << 20)
        assert_equal(size % (2 << 20), 0);
    void *base = __real_mremap(old, old_size, size, flags);
    if (base != MAP_FAILED) {
        forget(old);
        add(base, size);
    }
    return base;
}

int __real_munmap(void *base, size_t size);
int __wrap_munmap(void *base, size_t size)
{
    forget(base);
    return __real_munmap(base, size);
}

size_t allocated_bytes(void)
{
    size_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += list[i].size;
    return bytes;
}

size_t resident_bytes(void)
{
    size_t page = (size_t)getpagesize();
    size_t bytes = 0;
    for (int i = 0; i < count; i++) {
        size_t pages = list[i].size / page;
        if (pages == 0 || ((uintptr_t)list[i].base | list[i].size) % page != 0)
            continue;
        unsigned char *present = calloc(pages, 1);
        assert_ok(mincore(list[i].base, list[i].size, present));
        while (pages > 0)
            bytes += present[--pages] % 2 * page;
        free(present);
    }
    return bytes;
}

int changed_blocks(void)
{
    int changed = 0;
    for (int i = 0; i < count; i++) {
        uint64_t hash = 0;
        for (size_t at = 0; at < list[i].size; at++)
            hash = dq_hash(hash + ((const unsigned char *)list[i].base)[at]);
        changed += hash != list[i].hash;
        list[i].hash = hash;
    }
    return changed;
}

bool lock_blocks(void)
{
    for (int i = 0; i < count; i++)
        if (mlock(list[i].base, list[i].size) < 0)
            return false;
    return true;
}
