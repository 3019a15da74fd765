/* The cost workloads on libevent. */
#include "cost.h"

#include <event2/event.h>
#include <event2/event_struct.h>

static struct event_base *base;
static struct event *timers;
static int fired;

static void on_timer(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events, (void)arg;
    fired++;
}

static inline void start(int item, int64_t deadline)
{
    uint64_t microseconds = (uint64_t)(deadline + PAST) / 1000;
    struct timeval timeout = {(time_t)(microseconds / 1000000) - PAST / DELAYQ_SEC(1),
                              (suseconds_t)(microseconds % 1000000)};
    event_add(&timers[item], &timeout);
}

static inline void stop(int item)
{
    event_del(&timers[item]);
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
    timers = allocate(cell->size, sizeof(*timers));
    for (int i = 0; i < cell->size; i++)
        event_assign(&timers[i], base, -1, 0, on_timer, NULL);
    /* It caches the time only inside a callback, where the workloads that drain cannot run. */
    if (cell->workload == EXPIRE || cell->workload == DESCENDING || cell->workload == EQUAL) {
        cost = time_cell(cell);
    } else {
        MUST(event_base_once(base, -1, EV_TIMEOUT, run_cell, (void *)cell, NULL) == 0);
        event_base_dispatch(base);
    }
    event_base_free(base);
    free(timers);
    return cost;
}
