/* Reaches each probe in every way, and writes to the file argv[1] what a tracer should have seen.
 */
#include "support/expect.h"

#include <delayq/loop.h>
#include <delayq/timer.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

static delayq *queue;
static FILE *expected;
static bool holds;

static void fired(const char *probe, struct delayq_item item)
{
    fprintf(expected, "%s %" PRIuPTR " %" PRIu64 " %" PRIuPTR " %" PRId64 "\n", probe,
            (uintptr_t)queue, item.id, (uintptr_t)item.data, item.deadline);
}

static void delivered(struct delayq_item item)
{
    fprintf(expected, "deliver %" PRIuPTR " %" PRIu64 " %" PRIuPTR " %" PRId64 " %" PRId64 "\n",
            (uintptr_t)queue, item.id, (uintptr_t)item.data, item.deadline, delayq_now(queue));
}

static void rearmed(int64_t time)
{
    fprintf(expected, "rearm %" PRIuPTR " %" PRId64 "\n", (uintptr_t)queue, time);
}

static struct delayq_item at(struct delayq_item item, int64_t deadline)
{
    item.deadline = deadline;
    return item;
}

static struct delayq_item new_item(int64_t deadline)
{
    static char data[1000];
    static int count;
    return (struct delayq_item){.data = &data[count++], .deadline = deadline};
}

static struct delayq_item offer_at(int64_t deadline)
{
    struct delayq_item item = new_item(deadline);
    EXPECT(delayq_offer_at(queue, deadline, item.data, &item.id) == 0);
    fired("offer", item);
    return item;
}

static void done(struct delayq_item item, int64_t next_deadline)
{
    EXPECT((delayq_done(queue, item.id) >= 0) == holds);
    if (holds)
        fired("done", at(item, next_deadline));
}

/* The manual clock is at 1000. */
static void change_pending_items(void)
{
    struct delayq_item first = offer_at(5000);
    struct delayq_item item = offer_at(6000);
    EXPECT(delayq_reschedule_at(queue, item.id, 7000) == 0);
    fired("move", at(item, 7000));
    EXPECT(delayq_reschedule(queue, item.id, 7000) == 0);
    fired("move", at(item, 8000));
    EXPECT(delayq_hasten_at(queue, item.id, 6500) == 0);
    fired("move", at(item, 6500));
    EXPECT(delayq_hasten(queue, item.id, 5000) == 0);
    fired("move", at(item, 6000));
    EXPECT(delayq_hasten(queue, item.id, 9000) == 0);
    EXPECT(delayq_remove(queue, item.id, NULL) == 0);
    fired("remove", item);
    EXPECT(delayq_remove(queue, item.id, NULL) == -ENOENT);
    EXPECT(delayq_reschedule(queue, item.id, 0) == -ENOENT);
    EXPECT(delayq_remove(queue, first.id, &item) == 0);
    fired("remove", first);

    item = new_item(1100);
    EXPECT(delayq_offer(queue, 100, item.data, &item.id) == 0);
    fired("offer", item);
    EXPECT(delayq_clear(queue, NULL, NULL) == 1);
    fired("remove", item);
    item = new_item(1200);
    EXPECT(delayq_put(queue, 200, item.data, &item.id, 0, NULL) == 0);
    fired("offer", item);
    EXPECT((holds ? delayq_cancel(queue, item.id, NULL, 0, NULL)
                  : delayq_remove(queue, item.id, NULL)) == 0);
    fired("remove", item);
}

static void ignore(const struct delayq_item *item, void *arg)
{
    (void)item, (void)arg;
}

static void deliver_items(void)
{
    struct delayq_item got[2];
    for (int way = 0; way < 4; way++) {
        struct delayq_item first = offer_at(-way);
        struct delayq_item second = offer_at(900);
        if (way == 0)
            EXPECT(delayq_take(queue, got) == 0 && delayq_take(queue, got) == 0);
        else if (way == 1)
            EXPECT(delayq_take_many(queue, got, 2, 0, NULL) == 2);
        else if (way == 2)
            EXPECT(delayq_poll(queue, got, 2) == 2);
        else
            EXPECT(delayq_dispatch(queue, 2, ignore, NULL) == 2);
        delivered(first);
        delivered(second);
        done(first, DELAYQ_NEVER);
        done(second, DELAYQ_NEVER);
    }
}

static struct delayq_item take_one(void)
{
    struct delayq_item item = offer_at(900);
    EXPECT(delayq_take(queue, &(struct delayq_item){0}) == 0);
    delivered(item);
    return item;
}

static void repeat_an_item(void)
{
    struct delayq_item item = take_one();
    struct delayq_item next = at(item, 1400);
    EXPECT(delayq_repeat(queue, &item, 500, &next.id) == 0);
    fired(holds ? "move" : "offer", next);
    done(item, 1400);
    EXPECT(delayq_remove(queue, next.id, NULL) == 0);
    fired("remove", next);
}

static void change_a_held_item(void)
{
    struct delayq_item item = take_one();
    EXPECT(delayq_reschedule_at(queue, item.id, 3000) == 0);
    fired("move", at(item, 3000));
    EXPECT(delayq_hasten(queue, item.id, 1000) == 0);
    fired("move", at(item, 2000));
    EXPECT(delayq_hasten(queue, item.id, 5000) == 0);
    EXPECT(delayq_remove(queue, item.id, NULL) == -EBUSY);
    EXPECT(delayq_cancel(queue, item.id, NULL, 0, NULL) == -EINPROGRESS);
    done(item, DELAYQ_NEVER);
    EXPECT(delayq_done(queue, item.id) == -ENOENT);
}

static void retry_and_finish(void)
{
    struct delayq_item item = take_one();
    EXPECT(delayq_retry(queue, item.id, 0) == 0);
    fired("move", at(item, 1000));
    fired("done", at(item, 1000));
    EXPECT(delayq_take(queue, &item) == 0);
    delivered(item);
    EXPECT(delayq_reschedule_at(queue, item.id, 3000) == 0);
    fired("move", at(item, 3000));
    EXPECT(delayq_finish(queue, item.id) == 0);
    fired("done", at(item, DELAYQ_NEVER));
}

static void do_nothing(struct delayq_timer *timer, void *arg)
{
    (void)timer, (void)arg;
}

static void use_a_timer(void)
{
    static struct delayq_timer timer;
    struct delayq_item item;
    struct delayq_options options = {.clock = DELAYQ_CLOCK_MANUAL};
    EXPECT(delayq_create_timers(&queue, &options) == 0);
    EXPECT(delayq_timer_init(&timer, queue, do_nothing, NULL) == 0);
    EXPECT(delayq_timer_start(&timer, 50, 0) == 0 && delayq_peek(queue, &item) == 0);
    fired("offer", item);
    EXPECT(delayq_timer_start(&timer, 20, 0) == DELAYQ_TIMER_STARTED);
    fired("move", at(item, 20));
    EXPECT(delayq_timer_start(&timer, 30, 0) == DELAYQ_TIMER_STARTED); /* With no lock. */
    fired("move", at(item, 30));
    EXPECT(delayq_timer_stop(&timer) == DELAYQ_TIMER_STARTED);
    EXPECT(delayq_timer_stop(&timer) == 0);
    fired("remove", at(item, 30));
    EXPECT(delayq_timer_start(&timer, 0, 70) == 0);
    fired("offer", at(item, 0));
    EXPECT(delayq_dispatch(queue, 1, NULL, NULL) == 1);
    delivered(at(item, 0));
    fired("done", at(item, 70));
    EXPECT(delayq_timer_close(&timer) == DELAYQ_TIMER_STARTED);
    fired("remove", at(item, 70));
    delayq_destroy(queue);
}

static void run_a_loop(void)
{
    struct delayq_item item = offer_at(900);
    delayq_loop *loop;
    EXPECT(delayq_loop_create(&loop, queue, DELAYQ_BACKEND_EPOLL, ignore, NULL) == 0);
    rearmed(INT64_MIN);
    EXPECT(delayq_loop_step(loop, DELAYQ_SEC(20)) == 1);
    delivered(item);
    rearmed(DELAYQ_NEVER);
    delayq_loop_destroy(loop);
}

static void move_the_descriptor(void)
{
    EXPECT(delayq_create(&queue, NULL) == 0 && delayq_fd(queue) >= 0);
    struct delayq_item head = offer_at(delayq_now(queue) + DELAYQ_SEC(3600));
    rearmed(head.deadline);
    struct delayq_item later = offer_at(head.deadline + 1);
    EXPECT(delayq_remove(queue, head.id, NULL) == 0);
    fired("remove", head);
    rearmed(later.deadline);
    delayq_close(queue);
    EXPECT(delayq_offer(queue, 0, NULL, NULL) == -ESHUTDOWN);
    delayq_destroy(queue);
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    expected = fopen(argv[1], "w");
    EXPECT(expected);
    for (int kind = 0; kind < 4; kind++) {
        holds = kind & 1;
        struct delayq_options options = {
            .flags = (holds ? DELAYQ_HOLD : 0) | (kind & 2 ? DELAYQ_SINGLE_THREAD : 0),
            .clock = DELAYQ_CLOCK_MANUAL,
        };
        EXPECT(delayq_create(&queue, &options) == 0 && delayq_advance(queue, 1000) == 0);
        change_pending_items();
        deliver_items();
        repeat_an_item();
        if (holds) {
            change_a_held_item();
            retry_and_finish();
        }
        run_a_loop();
        delayq_destroy(queue);
    }
    use_a_timer();
    move_the_descriptor();
    return fclose(expected) != 0;
}
