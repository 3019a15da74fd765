/* The queue's descriptor in an sd-event loop: runs two timers, then ends. */
#include <delayq/timer.h>
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <systemd/sd-event.h>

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

static int on_readable(sd_event_source *watch, int fd, uint32_t events, void *queue)
{
    (void)fd;
    (void)events;
    int count = delayq_dispatch(queue, 1024, NULL, NULL);
    /* A finished queue stays readable. A loop with other work would disable `watch` instead. */
    if (count == -ESHUTDOWN)
        return sd_event_exit(sd_event_source_get_event(watch), 0);
    check(count, "delayq_dispatch");
    return 0;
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

    sd_event *loop;
    sd_event_source *watch;
    check(sd_event_new(&loop), "sd_event_new");
    check(sd_event_add_io(loop, &watch, fd, EPOLLIN, on_readable, queue), "sd_event_add_io");
    check(sd_event_loop(loop), "sd_event_loop");

    sd_event_source_unref(watch);
    sd_event_unref(loop);
    delayq_destroy(queue);
    return 0;
}
