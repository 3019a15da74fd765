/*
 * A small event loop around one queue, on epoll or io_uring, for programs that have no loop of
 * their own. One thread at a time uses it; others may use the queue meanwhile, and call
 * delayq_loop_stop. Errors are reported as in <delayq.h>. In a child of fork, an inherited loop
 * gives -ECHILD, and can only be destroyed.
 */
#ifndef DELAYQ_LOOP_H
#define DELAYQ_LOOP_H

#include <delayq.h>
#include <poll.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct delayq_loop delayq_loop;

enum delayq_backend {
    DELAYQ_BACKEND_AUTO,  /* epoll. */
    DELAYQ_BACKEND_URING, /* delayq_loop_create(3) says how it differs. */
    DELAYQ_BACKEND_EPOLL,
};

/* `events` holds poll(2) bits, and may include POLLHUP and POLLERR. */
typedef void delayq_ready_fn(int fd, uint32_t events, void *arg);

/*
 * The loop passes due items to `on_due` as delayq_dispatch does: one at a time, with no lock held.
 * An item that a callback removes is never delivered. For a queue of timers, `on_due` is NULL. A
 * backend that is not available fails with the kernel's error, or -ENOSYS if it was not built in.
 */
int delayq_loop_create(delayq_loop **loop, delayq *queue, enum delayq_backend backend,
                       delayq_item_fn *on_due, void *arg);

/*
 * Loop and queue may be destroyed in either order: to its loop, a destroyed queue is finished.
 * A callback that destroys either is the last to run, and its step or run returns as usual.
 */
void delayq_loop_destroy(delayq_loop *loop);

enum delayq_backend delayq_loop_backend(const delayq_loop *loop);

/*
 * Calls `on_ready` on each turn while `fd` is ready for `events` (POLLIN, POLLOUT), replacing any
 * earlier watch of `fd`. A regular file is always ready. After an unwatch the callback does not run
 * again. Closing `fd` is no unwatch, as the loop is not told; watching its number again is safe.
 */
int delayq_loop_watch(delayq_loop *loop, int fd, uint32_t events, delayq_ready_fn *on_ready,
                      void *arg);
int delayq_loop_unwatch(delayq_loop *loop, int fd);

/*
 * One turn: waits up to `timeout` (as in delayq_take_many; a signal may end it sooner), calls the
 * ready watches, then delivers due items, and returns how many callbacks it ran. So a reply is read
 * before its timeout fires, and neither items nor descriptors can starve the other. Fails with
 * -ESHUTDOWN once the queue is finished, even if descriptors are ready, and with -EDEADLK in its
 * own callbacks or inside delayq_lock.
 */
int delayq_loop_step(delayq_loop *loop, int64_t timeout);

/* Repeats delayq_loop_step until stopped, or until the queue is finished, and returns 0. */
int delayq_loop_run(delayq_loop *loop);

/*
 * Ends the current delayq_loop_run after this turn. If none is running, the next run returns at
 * once. A delayq_loop_step is only woken. Thread-safe and async-signal-safe.
 */
void delayq_loop_stop(delayq_loop *loop);

#ifdef __cplusplus
}
#endif

#endif
