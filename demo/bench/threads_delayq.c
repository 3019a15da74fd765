/* delayq with no options: one queue for all threads, or one for each under the example's pool. */
#include "../many_queues/pool.h"
#include "threads.h"

struct set {
    delayq *queue;
    delayq_id *ids;
};

static void *new_set(delayq *queue, int timers)
{
    struct set *set = allocate(1, sizeof(*set));
    *set = (struct set){queue, allocate(timers, sizeof(*set->ids))};
    return set;
}

static void start(void *own, int timer, int64_t delay)
{
    struct set *set = own;
    MUST(delayq_offer(set->queue, delay, (void *)(intptr_t)timer, &set->ids[timer]) == 0);
}

static void stop(void *own, int timer)
{
    struct set *set = own;
    MUST(delayq_remove(set->queue, set->ids[timer], NULL) == 0);
}

static void on_due(const struct delayq_item *item, void *unused)
{
    (void)unused;
    on_fired((int)(intptr_t)item->data);
}

static void *take_for_ever(void *queue)
{
    for (;;) {
        struct delayq_item item;
        MUST(delayq_take(queue, &item) == 0);
        on_due(&item, NULL);
    }
    return NULL;
}

static void *dispatch_for_ever(void *queue)
{
    int epoll = epoll_create1(0);
    add_to_epoll(epoll, delayq_fd(queue), NULL);
    for (;;) {
        MUST(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) == 1 || errno == EINTR);
        MUST(delayq_dispatch(queue, 1024, on_due, NULL) >= 0);
    }
    return NULL;
}

static delayq *shared_queue(void *(*consume)(void *queue))
{
    static delayq *queue;
    if (!queue) {
        queue = new_queue(0);
        start_thread(consume, queue);
    }
    return queue;
}

static void *open_with_taker(int timers)
{
    return new_set(shared_queue(take_for_ever), timers);
}

static void *open_with_epoll(int timers)
{
    return new_set(shared_queue(dispatch_for_ever), timers);
}

static struct tenant *new_tenant(void)
{
    struct tenant *tenant = allocate(1, sizeof(*tenant));
    *tenant = (struct tenant){.queue = new_queue(0), .run = on_due};
    return tenant;
}

static void *open_with_pool(int timers)
{
    static struct pool pool;
    if (!pool.workers)
        pool_start(&pool, new_tenant(), MOST_THREADS);
    struct tenant *tenant = new_tenant();
    MUST(pool_add(&pool, tenant) == 0);
    return new_set(tenant->queue, timers);
}

const struct peer with_taker = {open_with_taker, start, stop};
const struct peer with_epoll = {open_with_epoll, start, stop};
const struct peer with_pool = {open_with_pool, start, stop};
