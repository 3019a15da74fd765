/* The queue's descriptor in an sd-event loop: prints two items as they fall due, then ends. */
#include <delayq.h>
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

static void print(const struct delayq_item *item, void *arg)
{
    (void)arg;
    puts(item->data);
}

static int on_readable(sd_event_source *watch, int fd, uint32_t events, void *queue)
{
    (void)fd;
    (void)events;
    int count = delayq_dispatch(queue, 1024, print, NULL);
    /* A finished queue stays readable. A loop with other work would disable `watch` instead. */
    if (count == -ESHUTDOWN)
        return sd_event_exit(sd_event_source_get_event(watch), 0);
    check(count, "delayq_dispatch");
    return 0;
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
