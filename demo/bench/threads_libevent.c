/* libevent with its pthread locks. Without the precise timer it would round to milliseconds. */
#include "threads.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <event2/thread.h>

static struct event_base *base;

static void on_timer(evutil_socket_t fd, short events, void *timer)
{
    (void)fd, (void)events;
    on_fired((int)(intptr_t)timer);
}

static void *run_loop(void *unused)
{
    MUST(event_base_loop(base, EVLOOP_NO_EXIT_ON_EMPTY) == 0);
    return unused;
}

static void start_loop(void)
{
    MUST(evthread_use_pthreads() == 0);
    struct event_config *config = event_config_new();
    MUST(config && event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER) == 0);
    base = event_base_new_with_config(config);
    MUST(base);
    event_config_free(config);
    start_thread(run_loop, NULL);
}

static void *open_set(int timers)
{
    if (!base)
        start_loop();
    struct event *events = allocate(timers, sizeof(*events));
    for (intptr_t timer = 0; timer < timers; timer++)
        event_assign(&events[timer], base, -1, 0, on_timer, (void *)timer);
    return events;
}

static void start(void *events, int timer, int64_t delay)
{
    struct timespec span = timespec_of(greater(delay, 0));
    struct timeval timeout = {span.tv_sec, span.tv_nsec / 1000};
    MUST(event_add((struct event *)events + timer, &timeout) == 0);
}

static void stop(void *events, int timer)
{
    MUST(event_del((struct event *)events + timer) == 0);
}

const struct peer with_libevent = {open_set, start, stop};
