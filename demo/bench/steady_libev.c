/* The steady-state workloads on libev. */
#include "steady.h"

#include <ev.h>

#define TIMER ev_timer
#include "steady_turns.h"

static struct ev_loop *loop;

/* libev fires only after a deadline, where the others fire at it. */
static inline double seconds_of(int timeout)
{
    return (timeout - 0.5) * 1e-6;
}

static inline void start(int item, int timeout)
{
    ev_timer_set(timer_of(item), seconds_of(timeout), 0);
    ev_timer_start(loop, timer_of(item));
}

static inline void postpone(int item, int timeout)
{
    timer_of(item)->repeat = seconds_of(timeout);
    ev_timer_again(loop, timer_of(item));
    timer_of(item)->repeat = 0;
}

static void on_timer(struct ev_loop *in, ev_timer *timer, int events)
{
    (void)in, (void)events;
    on_expiry(connection_of(timer));
}

static void turn(void)
{
    ev_now_update(loop);
    on_traffic();
    ev_run(loop, EVRUN_NOWAIT);
}

struct outcome steady_libev(const struct steady_cell *cell)
{
    loop = ev_loop_new(EVBACKEND_EPOLL);
    MUST(loop);
    open_connections(cell->size);
    for (int i = 0; i < cell->size; i++)
        ev_init(timer_of(i), on_timer);
    struct outcome outcome = time_turns(cell);
    ev_loop_destroy(loop);
    free(connections);
    return outcome;
}
