/*
 * A small event loop around one queue, on io_uring or epoll, for programs that have no loop of
 * their own. One thread runs it; others may use the queue meanwhile, and call delayq_loop_stop.
 * Errors are reported as in <delayq.h>. Do not cancel a thread that is in one of these calls, or
 * destroy a loop from its own callback.
 */
#ifndef DELAYQ_LOOP_H
#define DELAYQ_LOOP_H

#include <delayq.h>
#include <poll.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct delayq_loop delayq_loop;

/*
 * With io_uring the kernel may interrupt the loop's thread, also just after delayq_loop_destroy, so
 * that its own epoll_wait, or a recv with a timeout, fails with EINTR though no signal came. A
 * seccomp filter that kills on io_uring's calls kills the process under DELAYQ_BACKEND_AUTO too. To
 * avoid both, choose DELAYQ_BACKEND_EPOLL.
 */
enum delayq_backend {
    DELAYQ_BACKEND_AUTO, /* io_uring where the kernel allows it, else epoll. */
    DELAYQ_BACKEND_URING,
    DELAYQ_BACKEND_EPOLL,
};

/* `events` holds poll(2) bits, and may include POLLHUP and POLLERR. */
typedef void delayq_ready_fn(int fd, uint32_t events, void *arg);

/*
 * The loop passes due items to `on_due` as delayq_dispatch does: one at a time, with no lock held.
 * An item that a callback removes is never delivered. The queue must outlive the loop. A backend
 * that is named and not available fails with the kernel's error, or -ENOSYS if it was not built in.
 */
int delayq_loop_create(delayq_loop **loop, delayq *queue, enum delayq_backend backend,
                       delayq_item_fn *on_due, void *arg);
void delayq_loop_destroy(delayq_loop *loop);

enum delayq_backend delayq_loop_backend(const delayq_loop *loop);

/*
 * Calls `on_ready` on each turn while `fd` is ready for `events` (POLLIN, POLLOUT), replacing any
 * earlier watch of `fd`. A regular file is always ready. Unwatch a descriptor before closing it;
 * after that its callback does not run again.
 */
int delayq_loop_watch(delayq_loop *loop, int fd, uint32_t events, delayq_ready_fn *on_ready,
                      void *arg);
int delayq_loop_unwatch(delayq_loop *loop, int fd);

/*
 * One turn: waits up to `timeout` (as in delayq_take_many; a signal may end it sooner), calls the
 * ready watches, then delivers due items, and returns how many callbacks it ran. So a reply is read
 * before its timeout fires, and neither items nor descriptors can starve the other. Fails with
 * -ESHUTDOWN once the queue is finished, even if descriptors are ready, and with -EDEADLK in its
 * own callbacks. Do not call it inside delayq_lock.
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
