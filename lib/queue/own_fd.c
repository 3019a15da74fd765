/* Keeps the library's descriptors clear of the standard three, and closes them. */
#include "../platform.h"

#include "own_fd.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

int dq_own_fd(int opened)
{
    if (opened < 0 || opened > STDERR_FILENO)
        return opened < 0 ? -errno : opened;
    int moved = fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    /* EINVAL means that RLIMIT_NOFILE allows no such number. */
    if (moved < 0)
        moved = errno == EINVAL ? -EMFILE : -errno;
    dq_close_fd(opened);
    return moved;
}

void dq_close_fd(int fd)
{
    if (fd < 0)
        return;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    close(fd);
    pthread_setcancelstate(cancel_state, &cancel_state);
}
