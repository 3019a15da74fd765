/* The queue's descriptor in a libevent loop: runs two timers, then ends. */
#include <delayq/timer.h>
#include <err.h>
#include <event2/event.h>
#include <stdio.h>
#include <string.h>

static int check(int result, const char *what)
{
    if (result < 0)
        errx(1, "%s: %s", what, strerror(-result));
    return result;
}

static void print(struct delayq_timer *timer, void *text)
{
    puts(text);
    delayq_timer_close(timer);
}

struct timers {
    delayq *queue;
    struct event *watch;
};

static void on_readable(evutil_socket_t fd, short events, void *arg)
{
    (void)fd;
    (void)events;
    struct timers *timers = arg;
    int count = delayq_dispatch(timers->queue, 1024, NULL, NULL);
    /* A finished queue stays readable, so the watch must end. */
    if (count == -ESHUTDOWN) {
        if (event_del(timers->watch) < 0)
            errx(1, "event_del failed");
        return;
    }
    check(count, "delayq_dispatch");
}

int main(void)
{
    delayq *queue;
    check(delayq_create_timers(&queue, NULL), "delayq_create_timers");
    int fd = check(delayq_fd(queue), "delayq_fd");
    struct delayq_timer hello;
    struct delayq_timer world;
    check(delayq_timer_init(&hello, queue, print, "hello"), "delayq_timer_init");
    check(delayq_timer_init(&world, queue, print, "world"), "delayq_timer_init");
    check(delayq_timer_start(&hello, DELAYQ_MS(50), 0), "delayq_timer_start");
    check(delayq_timer_start(&world, DELAYQ_MS(100), 0), "delayq_timer_start");
    delayq_close(queue); /* Once both have run, the queue is finished. */

    struct event_base *base = event_base_new();
    if (!base)
        errx(1, "event_base_new failed");
    struct timers timers = {.queue = queue};
    timers.watch = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, &timers);
    if (!timers.watch || event_add(timers.watch, NULL) < 0)
        errx(1, "cannot watch the queue");
    if (event_base_dispatch(base) < 0)
        errx(1, "event_base_dispatch failed");

    event_free(timers.watch);
    event_base_free(base);
    delayq_destroy(queue);
    return 0;
}
