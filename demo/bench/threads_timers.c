/* delayq's timers, with no options and on one queue. */
#include "threads.h"

#include <delayq/timer.h>

#define TIMER struct delayq_timer
#include "connections.h"

static void on_timer(struct delayq_timer *timer, void *unused)
{
    (void)unused;
    use(connection_of(timer));
    on_fired((int)(connection_of(timer) - connections));
}

static void *dispatch_for_ever(void *queue)
{
    int epoll = epoll_create1(0);
    add_to_epoll(epoll, delayq_fd(queue), NULL);
    for (;;) {
        MUST(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) == 1 || errno == EINTR);
        MUST(delayq_dispatch(queue, 1024, NULL, NULL) >= 0);
    }
    return NULL;
}

static void open_timers(int timers, void *(*consume)(void *queue))
{
    delayq *queue = new_timers();
    open_connections(timers);
    for (int timer = 0; timer < timers; timer++)
        MUST(delayq_timer_init(timer_of(timer), queue, on_timer, NULL) == 0);
    start_thread(consume, queue);
}

static void open_with_runner(int timers, int threads)
{
    (void)threads;
    open_timers(timers, run_timers);
}

static void open_with_epoll(int timers, int threads)
{
    (void)threads;
    open_timers(timers, dispatch_for_ever);
}

static void start(int timer, int64_t delay)
{
    use(&connections[timer]);
    MUST(delayq_timer_start(timer_of(timer), delay, 0) >= 0);
}

static void stop(int timer)
{
    use(&connections[timer]);
    MUST(delayq_timer_stop(timer_of(timer)) == DELAYQ_TIMER_STARTED);
}

const struct peer timers_with_runner = {open_with_runner, start, start, stop, NULL};
const struct peer timers_with_epoll = {open_with_epoll, start, start, stop, NULL};
