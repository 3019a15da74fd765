/* delayq's items, with no options: one queue, or one for each thread under the example's pool. */
#include "../many_queues/pool.h"
#include "threads.h"

struct timeout {
    delayq *queue;
    delayq_id id;
};

#define TIMER struct timeout
#include "connections.h"

static void on_due(const struct delayq_item *item, void *unused)
{
    (void)unused;
    struct connection *connection = item->data;
    use(connection);
    on_fired((int)(connection - connections));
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

static void open_with_taker(int timers, int threads)
{
    (void)threads;
    delayq *queue = new_queue(0);
    open_connections(timers);
    for (int timer = 0; timer < timers; timer++)
        timer_of(timer)->queue = queue;
    start_thread(take_for_ever, queue);
}

static struct tenant *new_tenant(void)
{
    struct tenant *tenant = allocate(1, sizeof(*tenant));
    *tenant = (struct tenant){.queue = new_queue(0), .run = on_due};
    return tenant;
}

static void open_with_pool(int timers, int threads)
{
    static struct pool pool;
    pool_start(&pool, new_tenant(), MOST_THREADS);
    open_connections(timers);
    for (int thread = 0, each = timers / threads; thread < threads; thread++) {
        struct tenant *tenant = new_tenant();
        MUST(pool_add(&pool, tenant) == 0);
        for (int timer = thread * each; timer < (thread + 1) * each; timer++)
            timer_of(timer)->queue = tenant->queue;
    }
}

static void start(int timer, int64_t delay)
{
    use(&connections[timer]);
    MUST(delayq_offer(timer_of(timer)->queue, delay, &connections[timer], &timer_of(timer)->id) ==
         0);
}

static void restart(int timer, int64_t delay)
{
    use(&connections[timer]);
    if (delayq_reschedule(timer_of(timer)->queue, timer_of(timer)->id, delay) == -ENOENT)
        start(timer, delay);
}

static void stop(int timer)
{
    use(&connections[timer]);
    MUST(delayq_remove(timer_of(timer)->queue, timer_of(timer)->id, NULL) == 0);
}

const struct peer items_with_taker = {open_with_taker, start, restart, stop, NULL};
const struct peer items_with_pool = {open_with_pool, start, restart, stop, NULL};
