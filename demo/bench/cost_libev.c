/* The cost workloads on libev. */
#include "cost.h"

#include <ev.h>

#define TIMER ev_timer
#include "connections.h"

static struct ev_loop *loop;
static int fired;

static void on_timer(struct ev_loop *in, ev_timer *timer, int events)
{
    (void)in, (void)events;
    use(connection_of(timer));
    fired++;
}

static inline void start(int item, int64_t deadline)
{
    ev_timer_set(timer_of(item), (double)deadline * 1e-9, 0);
    ev_timer_start(loop, timer_of(item));
}

static inline void stop(int item)
{
    ev_timer_stop(loop, timer_of(item));
}

static inline void postpone(int item, int64_t deadline)
{
    timer_of(item)->repeat = (double)deadline * 1e-9;
    ev_timer_again(loop, timer_of(item));
}

static int drain(void)
{
    fired = 0;
    ev_run(loop, EVRUN_NOWAIT);
    return fired;
}

#define pop stop
#include "workloads.h"

double run_libev(const struct cell *cell)
{
    loop = ev_loop_new(EVBACKEND_EPOLL);
    MUST(loop);
    open_connections(cell->size);
    for (int i = 0; i < cell->size; i++)
        ev_init(timer_of(i), on_timer);
    double cost = time_cell(cell);
    ev_loop_destroy(loop);
    free(connections);
    return cost;
}
