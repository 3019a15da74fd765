/* The cost workloads on delayq. */
#include "cost.h"

#define TIMER delayq_id
#include "connections.h"

#define BATCH 64

static delayq *queue;
static int64_t base;
static bool by_delay;

static inline void start(int item, int64_t deadline)
{
    if (by_delay)
        MUST(delayq_offer(queue, deadline, &connections[item], timer_of(item)) == 0);
    else
        MUST(delayq_offer_at(queue, base + deadline, &connections[item], timer_of(item)) == 0);
}

static inline void stop(int item)
{
    MUST(delayq_remove(queue, *timer_of(item), NULL) == 0);
}

static inline void postpone(int item, int64_t deadline)
{
    if (by_delay)
        MUST(delayq_reschedule(queue, *timer_of(item), deadline) == 0);
    else
        MUST(delayq_reschedule_at(queue, *timer_of(item), base + deadline) == 0);
}

static inline void pop(int item)
{
    struct delayq_item head;
    MUST(delayq_take(queue, &head) == 0 && head.data == &connections[item]);
}

static int drain(void)
{
    struct delayq_item items[BATCH];
    int total = 0;
    int count;
    do {
        total += count = delayq_poll(queue, items, BATCH);
        for (int i = 0; i < count; i++)
            use(items[i].data);
    } while (count == BATCH);
    return total;
}

#include "workloads.h"

double run_delayq(const struct cell *cell)
{
    queue = new_queue(cell->flags);
    MUST(delayq_fd(queue) >= 0);
    open_connections(cell->size);
    base = delayq_now(queue);
    by_delay = cell->by_delay;
    double cost = time_cell(cell);
    delayq_destroy(queue);
    free(connections);
    return cost;
}
