/* <delayq/loop.h> as release 1.0 had it, without its comments. It never changes. */
#ifndef DELAYQ_LOOP_H
#define DELAYQ_LOOP_H

#include <delayq.h>
#include <poll.h>

typedef struct delayq_loop delayq_loop;

enum delayq_backend {
    DELAYQ_BACKEND_AUTO,
    DELAYQ_BACKEND_URING,
    DELAYQ_BACKEND_EPOLL,
};

typedef void delayq_ready_fn(int fd, uint32_t events, void *arg);
int delayq_loop_create(delayq_loop **loop, delayq *queue, enum delayq_backend backend,
                       delayq_item_fn *on_due, void *arg);
void delayq_loop_destroy(delayq_loop *loop);
enum delayq_backend delayq_loop_backend(const delayq_loop *loop);
int delayq_loop_watch(delayq_loop *loop, int fd, uint32_t events, delayq_ready_fn *on_ready,
                      void *arg);
int delayq_loop_unwatch(delayq_loop *loop, int fd);
int delayq_loop_step(delayq_loop *loop, int64_t timeout);
int delayq_loop_run(delayq_loop *loop);
void delayq_loop_stop(delayq_loop *loop);

#endif
