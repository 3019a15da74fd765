/* The steady-state workloads on delayq. */
#include "steady.h"

#define TIMER delayq_id
#include "steady_turns.h"

static delayq *queue;
static int64_t now;

static inline void start(int item, int timeout)
{
    void *data = &connections[item];
    if (progress.cell.by_delay)
        MUST(delayq_offer(queue, DELAYQ_US(timeout), data, timer_of(item)) == 0);
    else
        MUST(delayq_offer_at(queue, now + DELAYQ_US(timeout), data, timer_of(item)) == 0);
}

static inline void postpone(int item, int timeout)
{
    if (progress.cell.by_delay)
        MUST(delayq_reschedule(queue, *timer_of(item), DELAYQ_US(timeout)) == 0);
    else
        MUST(delayq_reschedule_at(queue, *timer_of(item), now + DELAYQ_US(timeout)) == 0);
}

static void on_due(const struct delayq_item *item, void *unused)
{
    (void)unused;
    on_expiry(item->data);
}

static void turn(void)
{
    now = delayq_now(queue);
    on_traffic();
    MUST(delayq_dispatch(queue, 1024, on_due, NULL) >= 0);
}

struct outcome steady_delayq(const struct steady_cell *cell)
{
    queue = new_queue(cell->flags);
    MUST(delayq_fd(queue) >= 0);
    open_connections(cell->size);
    struct outcome outcome = time_turns(cell);
    delayq_destroy(queue);
    free(connections);
    return outcome;
}
