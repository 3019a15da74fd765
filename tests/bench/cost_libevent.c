/* The cost workloads on libevent. */
#include "cost.h"

#include <event2/event.h>
#include <event2/event_struct.h>

#define TIMER struct event
#include "connections.h"

static struct event_base *base;
static int fired;

static void on_timer(evutil_socket_t fd, short events, void *timer)
{
    (void)fd, (void)events;
    use(connection_of(timer));
    fired++;
}

static inline void start(int item, int64_t deadline)
{
    uint64_t microseconds = (uint64_t)(deadline + PAST) / 1000;
    struct timeval timeout = {(time_t)(microseconds / 1000000) - PAST / DELAYQ_SEC(1),
                              (suseconds_t)(microseconds % 1000000)};
    event_add(timer_of(item), &timeout);
}

static inline void stop(int item)
{
    event_del(timer_of(item));
}

static int drain(void)
{
    fired = 0;
    event_base_loop(base, EVLOOP_NONBLOCK);
    return fired;
}

#define postpone start
#define pop stop
#include "workloads.h"

static double cost;

static void run_cell(evutil_socket_t fd, short events, void *cell)
{
    (void)fd, (void)events;
    cost = time_cell(cell);
    event_base_loopbreak(base);
}

double run_libevent(const struct cell *cell)
{
    base = event_base_new();
    MUST(base);
    open_connections(cell->size);
    for (int i = 0; i < cell->size; i++)
        event_assign(timer_of(i), base, -1, 0, on_timer, timer_of(i));
    /* It caches the time only inside a callback, where the workloads that drain cannot run. */
    if (cell->workload == EXPIRE || cell->workload == DESCENDING || cell->workload == EQUAL) {
        cost = time_cell(cell);
    } else {
        MUST(event_base_once(base, -1, EV_TIMEOUT, run_cell, (void *)cell, NULL) == 0);
        event_base_dispatch(base);
    }
    event_base_free(base);
    free(connections);
    return cost;
}
