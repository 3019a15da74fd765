/* libev, which has no lock, and reads the clock only once a turn. */
#include "threads.h"

#include <ev.h>

#define TIMER ev_timer
#include "connections.h"

static struct ev_loop *loop;

static void on_timer(struct ev_loop *in, ev_timer *timer, int events)
{
    (void)events;
    ev_timer_stop(in, timer);
    use(connection_of(timer));
    on_fired((int)(connection_of(timer) - connections));
}

static void open_timers(int timers, int threads)
{
    (void)threads;
    loop = ev_loop_new(EVBACKEND_EPOLL);
    MUST(loop);
    open_connections(timers);
    for (int timer = 0; timer < timers; timer++)
        ev_init(timer_of(timer), on_timer);
}

static void start(int timer, int64_t delay)
{
    use(&connections[timer]);
    timer_of(timer)->repeat = (double)delay * 1e-9;
    ev_timer_again(loop, timer_of(timer));
}

static void stop(int timer)
{
    use(&connections[timer]);
    ev_timer_stop(loop, timer_of(timer));
}

static void turn(void)
{
    ev_run(loop, EVRUN_NOWAIT);
}

const struct peer with_libev = {open_timers, start, start, stop, turn};
