/* The queue's descriptor in a GLib main loop: runs two timers, then ends. */
#include <delayq/timer.h>
#include <err.h>
#include <glib-unix.h>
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
    GMainLoop *loop;
};

static gboolean on_readable(gint fd, GIOCondition condition, gpointer arg)
{
    (void)fd;
    (void)condition;
    struct timers *timers = arg;
    int count = delayq_dispatch(timers->queue, 1024, NULL, NULL);
    /* A finished queue stays readable, so the watch must end. */
    if (count == -ESHUTDOWN) {
        g_main_loop_quit(timers->loop);
        return G_SOURCE_REMOVE;
    }
    check(count, "delayq_dispatch");
    return G_SOURCE_CONTINUE;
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

    struct timers timers = {queue, g_main_loop_new(NULL, FALSE)};
    g_unix_fd_add(fd, G_IO_IN, on_readable, &timers);
    g_main_loop_run(timers.loop);

    g_main_loop_unref(timers.loop);
    delayq_destroy(queue);
    return 0;
}
