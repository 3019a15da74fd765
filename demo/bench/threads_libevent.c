/* libevent with its pthread locks. Without the precise timer it would round to milliseconds. */
#include "threads.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <event2/thread.h>

#define TIMER struct event
#include "connections.h"

static struct event_base *base;

static void on_timer(evutil_socket_t fd, short events, void *connection)
{
    (void)fd, (void)events;
    use(connection);
    on_fired((int)((struct connection *)connection - connections));
}

static void *run_loop(void *unused)
{
    MUST(event_base_loop(base, EVLOOP_NO_EXIT_ON_EMPTY) == 0);
    return unused;
}

static void open_timers(int timers, int threads)
{
    (void)threads;
    MUST(evthread_use_pthreads() == 0);
    struct event_config *config = event_config_new();
    MUST(config && event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER) == 0);
    base = event_base_new_with_config(config);
    MUST(base);
    event_config_free(config);
    open_connections(timers);
    for (int timer = 0; timer < timers; timer++)
        event_assign(timer_of(timer), base, -1, 0, on_timer, &connections[timer]);
    start_thread(run_loop, NULL);
}

static void start(int timer, int64_t delay)
{
    struct timespec span = timespec_of(greater(delay, 0));
    struct timeval timeout = {span.tv_sec, span.tv_nsec / 1000};
    use(&connections[timer]);
    MUST(event_add(timer_of(timer), &timeout) == 0);
}

static void stop(int timer)
{
    use(&connections[timer]);
    MUST(event_del(timer_of(timer)) == 0);
}

const struct peer with_libevent = {open_timers, start, start, stop, NULL};
