/* The queue's descriptor in a GLib main loop: prints two items as they fall due, then ends. */
#include <delayq.h>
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

static void print(const struct delayq_item *item, void *arg)
{
    (void)arg;
    puts(item->data);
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
    int count = delayq_dispatch(timers->queue, 1024, print, NULL);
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
    check(delayq_create(&queue, NULL), "delayq_create");
    int fd = check(delayq_fd(queue), "delayq_fd");
    int64_t now = delayq_now(queue);
    check(delayq_offer_at(queue, now + DELAYQ_MS(100), "world", NULL), "delayq_offer_at");
    check(delayq_offer_at(queue, now + DELAYQ_MS(50), "hello", NULL), "delayq_offer_at");
    delayq_close(queue);

    struct timers timers = {queue, g_main_loop_new(NULL, FALSE)};
    g_unix_fd_add(fd, G_IO_IN, on_readable, &timers);
    g_main_loop_run(timers.loop);

    g_main_loop_unref(timers.loop);
    delayq_destroy(queue);
    return 0;
}
