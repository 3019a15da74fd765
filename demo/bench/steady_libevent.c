/* The steady-state workloads on libevent, with its list for a common timeout where there is one. */
#include "steady.h"

#include <event2/event.h>
#include <event2/event_struct.h>

#define TIMER struct event
#include "steady_turns.h"

static struct event_base *base;
static struct event traffic;
static const struct timeval *common_timeout;

static inline struct timeval timeval_of(int timeout)
{
    return (struct timeval){timeout / 1000000, timeout % 1000000};
}

static inline void start(int item, int timeout)
{
    if (common_timeout) {
        event_add(timer_of(item), common_timeout);
        return;
    }
    struct timeval own = timeval_of(timeout);
    event_add(timer_of(item), &own);
}

static inline void postpone(int item, int timeout)
{
    start(item, timeout);
}

static void on_timer(evutil_socket_t fd, short events, void *timer)
{
    (void)fd, (void)events;
    on_expiry(connection_of(timer));
}

/* It caches the time only inside a callback. */
static void on_traffic_event(evutil_socket_t fd, short events, void *unused)
{
    (void)fd, (void)events, (void)unused;
    on_traffic();
}

static void turn(void)
{
    event_active(&traffic, EV_READ, 0);
    event_base_loop(base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

struct outcome steady_libevent(const struct steady_cell *cell)
{
    base = event_base_new();
    MUST(base);
    struct timeval timeout = timeval_of(mean_timeout(cell));
    common_timeout = NULL;
    if (cell->pattern != JITTERED) {
        common_timeout = event_base_init_common_timeout(base, &timeout);
        MUST(common_timeout);
    }
    event_assign(&traffic, base, -1, 0, on_traffic_event, NULL);
    open_connections(cell->size);
    for (int i = 0; i < cell->size; i++)
        event_assign(timer_of(i), base, -1, 0, on_timer, timer_of(i));
    struct outcome outcome = time_turns(cell);
    /* Freeing the base would take each from the top of its heap, which is slow. */
    for (int i = 0; i < cell->size; i++)
        event_del(timer_of(i));
    event_base_free(base);
    free(connections);
    return outcome;
}
