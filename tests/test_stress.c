/* Every kind of producer and consumer at once, on real threads, under a storm of signals. */
#include "support/loop.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#if DELAYQ_URING
#include <liburing.h>
#endif

#define PRODUCERS 2
#define BATCH 8
#define RECENT 256

static int total;
static atomic_uchar *departures; /* By item. */
static atomic_int offered;
static _Atomic delayq_id recent[RECENT];
static atomic_int mistakes; /* Counted, as cmocka can only assert on its own thread. */
static atomic_bool over;

struct worker {
    const char *name;
    void *(*run)(void *worker);
    pthread_t thread;
    atomic_int items;
};

static void expect(bool condition)
{
    if (!condition)
        mistakes++;
}

static void account(const struct delayq_item *item, void *arg)
{
    struct worker *worker = arg;
    departures[number_of(item)]++;
    worker->items++;
}

static void account_delivery(const struct delayq_item *item, void *worker)
{
    expect(item->deadline <= delayq_now(queue));
    account(item, worker);
}

static int account_batch(const struct delayq_item *items, int count, void *worker)
{
    expect(count >= 0 || count == -ESHUTDOWN || count == -ETIMEDOUT);
    for (int i = 0; i < count; i++) {
        account_delivery(&items[i], worker);
        expect(i == 0 || items[i - 1].deadline <= items[i].deadline);
    }
    return count;
}

static int poll_until_short(void *worker)
{
    struct delayq_item items[BATCH];
    int count;
    do
        count = account_batch(items, delayq_poll(queue, items, BATCH), worker);
    while (count == BATCH);
    return count;
}

static void *produce(void *worker)
{
    uint64_t seed = (uintptr_t)worker;
    for (int number; (number = offered++) < total;) {
        delayq_id id;
        int error;
        int64_t delay = (int64_t)random_below(&seed, DELAYQ_US(400)) - DELAYQ_US(100);
        while ((error = delayq_offer(queue, delay, data_of(number), &id)) == -ENOSPC)
            sleep_for(DELAYQ_US(50));
        expect(error == 0);
        recent[number % RECENT] = id;
        /* Lulls let the consumers catch up and fall asleep. */
        if (random_below(&seed, 1000) == 0)
            sleep_for(DELAYQ_US(300));
    }
    return NULL;
}

static void *remove_and_reschedule(void *worker)
{
    for (uint64_t seed = 1; !over; sleep_for(DELAYQ_US(50))) {
        bool batch = random_below(&seed, 2);
        if (batch)
            delayq_lock(queue);
        for (int i = 0; i < 16; i++) {
            struct delayq_item item;
            if (delayq_remove(queue, recent[random_below(&seed, RECENT)], &item) == 0)
                account(&item, worker);
            delayq_reschedule(queue, recent[random_below(&seed, RECENT)], DELAYQ_US(20) * i);
        }
        if (batch)
            delayq_unlock(queue);
    }
    return NULL;
}

static void *take_with_timeouts(void *worker)
{
    struct delayq_item items[BATCH];
    for (int count = 0, round = 0; count != -ESHUTDOWN; round = (round + 1) % 100)
        count = account_batch(items, delayq_take_many(queue, items, BATCH, DELAYQ_US(round), NULL),
                              worker);
    return NULL;
}

static void *take_for_ever(void *worker)
{
    /* Not on the stack, which AddressSanitizer would find still poisoned after a cancellation. */
    static _Thread_local struct delayq_item item;
    while (delayq_take(queue, &item) == 0)
        account_delivery(&item, worker);
    return NULL;
}

static void *cancel_takers(void *worker)
{
    while (!over) {
        pthread_t taker;
        expect(pthread_create(&taker, NULL, take_for_ever, worker) == 0);
        sleep_for(DELAYQ_US(500));
        pthread_cancel(taker);
        pthread_join(taker, NULL);
    }
    return NULL;
}

static void watch_with_epoll(void *worker, uint32_t mode)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN | mode};
    expect(epoll_ctl(epoll, EPOLL_CTL_ADD, delayq_fd(queue), &event) == 0);
    for (int count = 0; count >= 0;) {
        struct delayq_item item;
        if (epoll_wait(epoll, &event, 1, -1) == 1)
            count = mode == EPOLLET ? poll_until_short(worker)
                                    : account_batch(&item, delayq_poll(queue, &item, 1), worker);
    }
    close(epoll);
}

static void *watch_level(void *worker)
{
    watch_with_epoll(worker, 0);
    return NULL;
}

static void *watch_edge(void *worker)
{
    watch_with_epoll(worker, EPOLLET);
    return NULL;
}

static void *watch_multishot(void *worker)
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
    (void)worker;
    return NULL;
}

static delayq_loop *loop;

static void *run_loop(void *worker)
{
    (void)worker;
    expect(delayq_loop_run(loop) == 0);
    return NULL;
}

static struct worker workers[] = {
    {.name = "producer", .run = produce},
    {.name = "producer", .run = produce},
    {.name = "delayq_loop", .run = run_loop},
    {.name = "timed taker", .run = take_with_timeouts},
    {.name = "taker", .run = take_for_ever},
    {.name = "taker", .run = take_for_ever},
    {.name = "cancelled takers", .run = cancel_takers},
    {.name = "level-triggered", .run = watch_level},
    {.name = "edge-triggered", .run = watch_edge},
    {.name = "multishot poll", .run = watch_multishot},
    {.name = "remover", .run = remove_and_reschedule},
};

static void ignore(int number)
{
    (void)number;
}

TEST_BACKENDS(every_item_leaves_once_and_none_early)
{
    /* Between them, the two runs also have a lazy, spinning queue and an exact, sleeping one. */
    bool lazy = variant == DELAYQ_BACKEND_EPOLL;
    REMAKE(.flags = lazy ? DELAYQ_LAZY_REARM : 0, .spin = lazy ? DELAYQ_US(20) : 0,
           .capacity = 20000);
    loop = make_loop(account_delivery, &workers[PRODUCERS]);
    total = effort() > 1 ? 5000000 : 200000;
    departures = calloc((size_t)total, sizeof(*departures));
    offered = 0;
    over = false;
    assert_ok(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL));
    for (int i = 0; i < COUNT_OF(workers); i++)
        workers[i].thread = start_thread(workers[i].run, &workers[i]);
    for (int i = 0; offered < total; i = (i + 1) % COUNT_OF(workers)) {
        pthread_kill(workers[i].thread, SIGUSR1);
        sleep_for(DELAYQ_US(20));
    }
    for (int i = 0; i < COUNT_OF(workers); i++) {
        if (i == PRODUCERS) {
            delayq_close(queue);
            over = true;
        }
        join_thread(workers[i].thread);
        if (i >= PRODUCERS)
            print_message("%8d %s\n", atomic_exchange(&workers[i].items, 0), workers[i].name);
    }
    assert_equal(mistakes, 0);
    for (int i = 0; i < total; i++)
        assert_equal(departures[i], 1);
    assert_equal(stats().delivered + stats().removed, total);
    delayq_loop_destroy(loop);
    free(departures);
}
