/* Makes the library's allocations and system calls fail. */
#include "faults.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/timerfd.h>

struct faults faults;

static bool fails(void)
{
    faults.calls++;
    if (faults.calls < faults.first || faults.calls >= faults.first + faults.count)
        return false;
    errno = faults.error;
    return true;
}

#define WRAP(type, name, parameters, arguments, failure)                                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return fails() ? (failure) : __real_##name arguments;                                      \
    }

/* `gain` is how many more blocks are held after a success. */
#define WRAP_ALLOCATOR(type, name, parameters, arguments, failure, gain)                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        faults.allocations++;                                                                      \
        if (fails())                                                                               \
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
WRAP(int, timerfd_create, (int clock, int flags), (clock, flags), -1)
WRAP(int, timerfd_settime, (int fd, int flags, const struct itimerspec *to, struct itimerspec *old),
     (fd, flags, to, old), -1)
WRAP(int, eventfd, (unsigned count, int flags), (count, flags), -1)
WRAP(ssize_t, read, (int fd, void *bytes, size_t size), (fd, bytes, size), -1)
WRAP(int, fcntl, (int fd, int command), (fd, command), -1)
WRAP(int, epoll_create1, (int flags), (flags), -1)
WRAP(int, epoll_ctl, (int fd, int operation, int target, struct epoll_event *event),
     (fd, operation, target, event), -1)
WRAP(int, epoll_wait, (int fd, struct epoll_event *events, int most, int timeout),
     (fd, events, most, timeout), -1)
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

#if DELAYQ_URING
#include <liburing.h>

/* clang-format off */
WRAP(int, io_uring_submit, (struct io_uring *ring), (ring), -errno)
WRAP(int, io_uring_submit_and_wait, (struct io_uring *ring, unsigned count), (ring, count), -errno)
WRAP(int, io_uring_wait_cqe_timeout,
     (struct io_uring *ring, struct io_uring_cqe **first, struct __kernel_timespec *timeout),
     (ring, first, timeout), -errno)
/* What io_uring_peek_cqe calls when the ring is empty, to fetch any overflow. */
WRAP(int, __io_uring_get_cqe,
     (struct io_uring *ring, struct io_uring_cqe **first, unsigned submit, unsigned count,
      sigset_t *mask),
     (ring, first, submit, count, mask), -errno)
/* clang-format on */

int __real_io_uring_queue_init(unsigned entries, struct io_uring *ring, unsigned flags);
int __wrap_io_uring_queue_init(unsigned entries, struct io_uring *ring, unsigned flags)
{
    if (fails())
        return -errno;
    int error = __real_io_uring_queue_init(faults.tiny_ring ? 2 : entries, ring, flags);
    if (faults.old_kernel)
        ring->features &= ~IORING_FEAT_RSRC_TAGS;
    return error;
}
#endif
