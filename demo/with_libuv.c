/* The queue's descriptor in a libuv loop: runs two timers, then ends. */
#include <delayq/timer.h>
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <uv.h>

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

static void on_readable(uv_poll_t *watch, int status, int events)
{
    (void)events;
    check(status, "uv_poll");
    int count = delayq_dispatch(watch->data, 1024, NULL, NULL);
    /* A finished queue stays readable, so the watch must end. */
    if (count == -ESHUTDOWN) {
        uv_close((uv_handle_t *)watch, NULL);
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

    uv_loop_t loop;
    uv_poll_t watch;
    check(uv_loop_init(&loop), "uv_loop_init");
    check(uv_poll_init(&loop, &watch, fd), "uv_poll_init");
    watch.data = queue;
    check(uv_poll_start(&watch, UV_READABLE, on_readable), "uv_poll_start");
    uv_run(&loop, UV_RUN_DEFAULT);

    check(uv_loop_close(&loop), "uv_loop_close");
    delayq_destroy(queue);
    return 0;
}
