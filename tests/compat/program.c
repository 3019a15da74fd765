/* A user of release 1.0. It calls each of that release's functions, and checks what they gave. */
#include "../support/expect.h"

#include <delayq/loop.h>
#include <string.h>
#include <unistd.h>

static char first[] = "first", second[] = "second";

static void count(const struct delayq_item *item, void *total)
{
    *(int *)total += item->data == first || item->data == second;
}

static delayq *create(struct delayq_options options)
{
    delayq *queue;
    EXPECT(delayq_create(&queue, &options) == 0);
    return queue;
}

static void change_and_look(void)
{
    delayq *queue = create((struct delayq_options){.clock = DELAYQ_CLOCK_MANUAL, .capacity = 2});
    delayq_id ids[2];
    struct delayq_item item;
    EXPECT(delayq_reserve(queue, 2) == 0);
    delayq_lock(queue);
    EXPECT(delayq_offer(queue, 10, first, &ids[0]) == 0);
    EXPECT(delayq_offer_at(queue, 20, second, &ids[1]) == 0);
    delayq_unlock(queue);
    EXPECT(delayq_offer(queue, 0, NULL, NULL) == -ENOSPC);
    EXPECT(delayq_advance(queue, 5) == 0 && delayq_now(queue) == 5);
    EXPECT(delayq_reschedule(queue, ids[0], 25) == 0);
    EXPECT(delayq_reschedule_at(queue, ids[1], 15) == 0);
    delayq_trim(queue);
    EXPECT(delayq_peek(queue, &item) == 0 && item.id == ids[1] && item.deadline == 15);
    EXPECT(delayq_get(queue, ids[0], &item) == 0 && item.data == first && item.deadline == 30);

    int total = 0;
    delayq_foreach(queue, count, &total);
    EXPECT(total == 2 && delayq_size(queue) == 2);
    EXPECT(delayq_remove(queue, ids[0], &item) == 0 && item.data == first);
    EXPECT(delayq_remove(queue, ids[0], NULL) == -ENOENT);
    EXPECT(delayq_clear(queue, count, &total) == 1 && total == 3);

    struct {
        struct delayq_stats stats;
        uint64_t beyond;
    } found = {.beyond = 77};
    delayq_get_stats(queue, &found.stats);
    EXPECT(found.stats.offered == 2 && found.stats.removed == 2 && found.stats.delivered == 0);
    EXPECT(found.stats.pending == 0 && found.stats.bytes > 0 && found.beyond == 77);
    delayq_destroy(queue);
}

static void take(void)
{
    delayq *queue = create((struct delayq_options){.slack = DELAYQ_US(1), .spin = DELAYQ_US(1)});
    struct delayq_item items[2];
    struct delayq_token token = {0};
    EXPECT(delayq_take_many(queue, items, 2, DELAYQ_MS(1), &token) == -ETIMEDOUT);
    delayq_interrupt(queue, &token);
    EXPECT(delayq_take_many(queue, items, 2, DELAYQ_NEVER, &token) == -EINTR);
    EXPECT(delayq_offer(queue, DELAYQ_MS(2), first, NULL) == 0);
    EXPECT(delayq_take(queue, items) == 0 && items->deadline <= delayq_now(queue));
    EXPECT(delayq_repeat(queue, items, DELAYQ_MS(1), NULL) >= 0);
    delayq_close(queue);
    EXPECT(delayq_take(queue, items) == 0 && items->data == first);
    EXPECT(delayq_take(queue, items) == -ESHUTDOWN);
    delayq_destroy(queue);
}

static void poll_the_descriptor(void)
{
    delayq *queue = create((struct delayq_options){
        .flags = DELAYQ_SINGLE_THREAD | DELAYQ_LAZY_REARM, .clock = DELAYQ_CLOCK_BOOTTIME});
    struct pollfd watch = {.fd = delayq_fd(queue), .events = POLLIN};
    struct delayq_item item;
    EXPECT(delayq_offer(queue, DELAYQ_MS(2), first, NULL) == 0);
    do
        EXPECT(poll(&watch, 1, -1) == 1);
    while (delayq_poll(queue, &item, 1) == 0);
    EXPECT(item.data == first);
    EXPECT(delayq_take(queue, &item) == -EDEADLK);
    delayq_destroy(queue);
}

static void unwatch_and_stop(int fd, uint32_t events, void *loop)
{
    EXPECT(events & POLLOUT);
    EXPECT(delayq_loop_unwatch(loop, fd) == 0);
    delayq_loop_stop(loop);
}

static void run_a_loop(enum delayq_backend backend)
{
    delayq *queue = create((struct delayq_options){0});
    delayq_loop *loop;
    int total = 0;
    int ends[2];
    EXPECT(delayq_loop_create(&loop, queue, backend, count, &total) == 0);
    EXPECT(delayq_loop_backend(loop) != DELAYQ_BACKEND_AUTO);
    EXPECT(pipe(ends) == 0);
    EXPECT(delayq_loop_watch(loop, ends[1], POLLOUT, unwatch_and_stop, loop) == 0);
    EXPECT(delayq_loop_run(loop) == 0);
    EXPECT(delayq_offer(queue, DELAYQ_MS(2), first, NULL) == 0);
    delayq_close(queue);
    EXPECT(delayq_loop_run(loop) == 0 && total == 1);
    EXPECT(delayq_loop_step(loop, 0) == -ESHUTDOWN);
    delayq_loop_destroy(loop);
    delayq_destroy(queue);
}

int main(void)
{
    EXPECT(strncmp(delayq_version(), "1.", 2) == 0);
    change_and_look();
    take();
    poll_the_descriptor();
    run_a_loop(DELAYQ_BACKEND_EPOLL);
    run_a_loop(DELAYQ_BACKEND_AUTO);
    return 0;
}
