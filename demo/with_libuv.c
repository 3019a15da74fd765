/* The queue's descriptor in a libuv loop: prints two items as they fall due, then ends. */
#include <delayq.h>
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

static void print(const struct delayq_item *item, void *arg)
{
    (void)arg;
    puts(item->data);
}

static void on_readable(uv_poll_t *watch, int status, int events)
{
    (void)events;
    check(status, "uv_poll");
    int count = delayq_dispatch(watch->data, 1024, print, NULL);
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
    check(delayq_create(&queue, NULL), "delayq_create");
    int fd = check(delayq_fd(queue), "delayq_fd");
    int64_t now = delayq_now(queue);
    check(delayq_offer_at(queue, now + DELAYQ_MS(100), "world", NULL), "delayq_offer_at");
    check(delayq_offer_at(queue, now + DELAYQ_MS(50), "hello", NULL), "delayq_offer_at");
    delayq_close(queue);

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
