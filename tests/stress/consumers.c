/* The threads that consume items, in every way that there is. */
#include "stress.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#if DELAYQ_URING
#include <liburing.h>
#endif

#define BATCH 8

static int handle_batch(const struct delayq_item *items, int count, void *worker)
{
    expect(count >= 0 || count == -ESHUTDOWN || count == -ETIMEDOUT || count == -EINTR);
    for (int i = 0; i < count; i++) {
        handle(&items[i], worker);
        expect(i == 0 || items[i - 1].deadline <= items[i].deadline);
    }
    return count;
}

static int take_batch(int64_t timeout, struct delayq_token *token, void *worker)
{
    struct delayq_item items[BATCH];
    return handle_batch(items, delayq_take_many(queue, items, BATCH, timeout, token), worker);
}

void *take_for_ever(void *worker)
{
    /* Not on the stack, which AddressSanitizer would find still poisoned after a cancellation. */
    static _Thread_local struct delayq_item item;
    while (delayq_take(queue, &item) == 0)
        handle(&item, worker);
    return NULL;
}

void *take_with_timeouts(void *worker)
{
    for (int round = 0; take_batch(DELAYQ_US(round), NULL, worker) != -ESHUTDOWN;)
        round = (round + 1) % 100;
    return NULL;
}

void *cancel_takers(void *worker)
{
    while (!LOAD(stress.over))
        run_and_cancel(take_for_ever, worker);
    return NULL;
}

static struct delayq_token token;

static void *take_until_interrupted(void *worker)
{
    while (take_batch(DELAYQ_NEVER, &token, worker) > 0)
        continue;
    return NULL;
}

void *interrupt_takers(void *worker)
{
    while (!LOAD(stress.over)) {
        pthread_t taker;
        token = (struct delayq_token){0};
        expect(pthread_create(&taker, NULL, take_until_interrupted, worker) == 0);
        sleep_for(DELAYQ_US(500));
        delayq_interrupt(queue, &token);
        pthread_join(taker, NULL);
    }
    return NULL;
}

static int poll_once(void *worker)
{
    struct delayq_item items[BATCH];
    return handle_batch(items, delayq_poll(queue, items, BATCH), worker);
}

static int poll_until_short(void *worker)
{
    int count;
    do
        count = poll_once(worker);
    while (count == BATCH);
    return count;
}

static int dispatch_once(void *worker)
{
    return delayq_dispatch(queue, BATCH, stress.jobs ? handle : NULL, worker);
}

static void *watch_with_epoll(uint32_t mode, int (*answer)(void *), void *worker)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN | mode};
    expect(epoll_ctl(epoll, EPOLL_CTL_ADD, delayq_fd(queue), &event) == 0);
    int count = 0;
    while (count >= 0)
        if (epoll_wait(epoll, &event, 1, -1) == 1)
            count = answer(worker);
    expect(count == -ESHUTDOWN);
    close(epoll);
    return NULL;
}

void *poll_level(void *worker)
{
    return watch_with_epoll(0, poll_once, worker);
}

void *poll_edge(void *worker)
{
    return watch_with_epoll(EPOLLET, poll_until_short, worker);
}

void *dispatch_level(void *worker)
{
    return watch_with_epoll(0, dispatch_once, worker);
}

void *dispatch_edge(void *worker)
{
    return watch_with_epoll(EPOLLET, dispatch_once, worker);
}

/* No deadline is over a millisecond away. */
void *dispatch_by_timeout(void *worker)
{
    do {
        int milliseconds = delayq_timeout_ms(queue);
        expect(milliseconds >= -1 && milliseconds <= 1);
        poll(NULL, 0, milliseconds != 0);
    } while (dispatch_once(worker) >= 0);
    expect(delayq_timeout_ms(queue) == 0);
    return NULL;
}

void *poll_multishot(void *worker)
{
#if DELAYQ_URING
    struct io_uring ring;
    if (io_uring_queue_init(4, &ring, 0) < 0)
        return NULL;
    for (int count = 0, polling = 0; count >= 0;) {
        struct io_uring_cqe *completion;
        if (!polling++)
            io_uring_prep_poll_multishot(io_uring_get_sqe(&ring), delayq_fd(queue), POLLIN);
        io_uring_submit_and_wait(&ring, 1);
        if (io_uring_peek_cqe(&ring, &completion) < 0)
            continue;
        polling = (completion->flags & IORING_CQE_F_MORE) != 0;
        io_uring_cqe_seen(&ring, completion);
        count = poll_until_short(worker);
    }
    io_uring_queue_exit(&ring);
#endif
    return worker;
}

/* Another thread keeps stopping the run. */
void *run_loop(void *worker)
{
    do
        expect(delayq_loop_run(stress.loop) == 0);
    while (delayq_loop_step(stress.loop, 0) != -ESHUTDOWN);
    return worker;
}

static void look_when_ready(int fd, uint32_t events, void *arg)
{
    (void)fd, (void)arg;
    struct delayq_item head;
    expect(events == POLLOUT && delayq_peek(queue, &head) <= 0);
}

void *step_brief_loops(void *worker)
{
    int writable = eventfd(0, EFD_CLOEXEC);
    do {
        delayq_loop *loop = NULL;
        expect(delayq_loop_create(&loop, queue, DELAYQ_BACKEND_EPOLL, handle, worker) == 0);
        expect(delayq_loop_backend(loop) == DELAYQ_BACKEND_EPOLL);
        expect(delayq_loop_watch(loop, writable, POLLOUT, look_when_ready, NULL) == 0);
        delayq_loop_step(loop, 0);
        expect(delayq_loop_unwatch(loop, writable) == 0);
        delayq_loop_step(loop, DELAYQ_MS(1));
        delayq_loop_destroy(loop);
        sleep_for(DELAYQ_MS(1));
    } while (!LOAD(stress.over));
    close(writable);
    return NULL;
}
