/* Makes the library's allocations and system calls fail. */
#include "faults.h"

#include "check.h"

#include <dirent.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/timerfd.h>

struct faults faults;

bool fault_strikes(const char *function)
{
    if (faults.only && strcmp(faults.only, function) != 0)
        return false;
    faults.calls++;
    if (faults.calls < faults.first || faults.calls >= faults.first + faults.count)
        return false;
    errno = faults.error;
    return true;
}

/* `gain` is how many more blocks are held after a success. */
#define WRAP_ALLOCATOR(type, name, parameters, arguments, failure, gain)                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        faults.allocations++;                                                                      \
        if (fault_strikes(#name))                                                                  \
            return failure;                                                                        \
        faults.blocks_held += (gain);                                                              \
        return __real_##name arguments;                                                            \
    }

/* clang-format off */
WRAP_ALLOCATOR(void *, malloc, (size_t size), (size), NULL, 1)
WRAP_ALLOCATOR(void *, realloc, (void *old, size_t size), (old, size), NULL, !old)
WRAP_ALLOCATOR(int, posix_memalign, (void **block, size_t alignment, size_t size),
               (block, alignment, size), ENOMEM, 1)
WRAP_ALLOCATOR(void *, mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset),
               (at, size, access, flags, fd, offset), MAP_FAILED, 1)
WRAP_ALLOCATOR(void *, mremap, (void *old, size_t old_size, size_t size, int flags),
               (old, old_size, size, flags), MAP_FAILED, 0)

WRAP(int, madvise, (void *at, size_t size, int advice), (at, size, advice), -1)
WRAP(int, prctl, (int option, long a, long b, long c, long d), (option, a, b, c, d), -1)
WRAP(int, pthread_mutexattr_setprotocol, (pthread_mutexattr_t *attributes, int protocol),
     (attributes, protocol), errno)
WRAP(int, timerfd_create, (int clock, int flags), (clock, flags), -1)
WRAP(int, timerfd_settime, (int fd, int flags, const struct itimerspec *to, struct itimerspec *old),
     (fd, flags, to, old), -1)
/* clang-format on */

void __real_free(void *block);
void __wrap_free(void *block)
{
    faults.blocks_held -= block != NULL;
    __real_free(block);
}

int __real_munmap(void *block, size_t size);
int __wrap_munmap(void *block, size_t size)
{
    faults.blocks_held--;
    return __real_munmap(block, size);
}

static int errors_returned;

bool failed(int result)
{
    if (result >= 0)
        return false;
    assert_true(faults.calls >= faults.first);
    /* Any failed allocation is ENOMEM, and a ring that stays full is EAGAIN. */
    if (result != -ENOMEM && result != -EAGAIN)
        assert_equal(result, -faults.error);
    assert_true(++errors_returned <= faults.count);
    return true;
}

int open_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    assert_non_null(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

void fail_each_call_in_turn(void (*work)(void), unsigned flags, int error)
{
    delayq_destroy(queue);
    queue = NULL;
    int descriptors = open_descriptors();
    int returned = 0;
    for (int in_a_row = 1; in_a_row <= 3; in_a_row += 2) {
        int first = 0;
        do {
            faults = (struct faults){.first = ++first, .count = in_a_row, .error = error};
            errors_returned = 0;
            INSIST(delayq_create(&queue, &(struct delayq_options){.flags = flags}));
            work();
            delayq_destroy(queue);
            queue = NULL;
            returned += errors_returned;
            assert_equal(faults.blocks_held, 0);
            assert_equal(open_descriptors(), descriptors);
        } while (faults.calls >= first);
    }
    faults = (struct faults){0};
    assert_true(returned > 0);
}
