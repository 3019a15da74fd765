/* The steps that consume items, by blocking or through the descriptor. */
#include "steps.h"

#include "queue/turn.h"

#define MOST_TAKEN 4

static int end_hold(int thread, struct entry *entry, struct step step)
{
    if (step.action == RETRY)
        return retry_item(thread, entry, span_of(step));
    if (step.action == FINISH) {
        REQUIRE(delayq_finish(ledger.queue, entry->id) == 0, "a finish did not get its item");
        entry->place = ABSENT;
    } else {
        record_done(entry, delayq_done(ledger.queue, entry->id));
    }
    return 0;
}

int end_holds_by(int thread, struct step step)
{
    int refusal = 0;
    FOR_EACH_ENTRY(entry)
    if (entry->place == HELD && entry->consumer == thread)
        refusal = (int)earlier(refusal, end_hold(thread, entry, step));
    return refusal;
}

void end_holds(int thread)
{
    end_holds_by(thread, (struct step){.action = DONE});
}

int flush(int thread, struct step step)
{
    struct call *call = &ledger.calls[thread];
    begin_call(thread, FLUSHING, span_of(step), step.action == FLUSH_TOKEN);
    call->deadline = after(queue_now(), span_of((struct step){.ms = step.subject}));
    bool was_interrupted = is_interrupted(call);
    int result = delayq_flush(ledger.queue, call->deadline, span_of(step), token_of(thread));
    record_unlock(thread); /* Inside delayq_lock there has been none. */
    call->kind = OTHER_CALL;
    if (result == 0) {
        REQUIRE(call->was_flushed, "a flush has returned early");
        REQUIRE(!was_interrupted, "a token was ignored");
    } else if (is_interrupted(call)) {
        REQUIRE(result == -EINTR, "a token was misread");
    } else {
        REQUIRE(result == -ETIMEDOUT && !call->was_flushed, "a flush was lost");
        check_timeout(thread);
    }
    return result;
}

static int record_all(int thread, const struct delayq_item *items, int count)
{
    REQUIRE(count != -ESHUTDOWN || is_finished(), "shutdown came too soon");
    for (int i = 0; i < count; i++)
        record_delivered(thread, &items[i]);
    return count;
}

void take(int thread, struct step step)
{
    struct delayq_item items[MOST_TAKEN];
    begin_call(thread, TAKING, span_of(step), step.action == TAKE_TOKEN);
    int result = delayq_take_many(ledger.queue, items, (size_t)step.subject, span_of(step),
                                  token_of(thread));
    ledger.takes_served += result > 0;
    REQUIRE((result == -EINTR) == is_interrupted(&ledger.calls[thread]), "a token was misread");
    REQUIRE(result > 0 || result == -EINTR || result == -ESHUTDOWN || result == -ETIMEDOUT,
            "a take failed");
    if (record_all(thread, items, result) != -ETIMEDOUT)
        return;
    check_timeout(thread);
    REQUIRE(!is_finished(), "a take timed out on a finished queue");
    REQUIRE(first_entry(NULL)->deadline > queue_now() || tally.last_stall == kernel.monotonic ||
                ledger.last_moved > 0,
            "a take timed out with an item due");
}

struct watcher {
    int thread;
    struct step step;
};

static void handle_items(const struct watcher *watcher)
{
    if (watcher->step.ms > 0) {
        thread_sleep(span_of(watcher->step));
        ledger.calls[watcher->thread].start = kernel.monotonic;
    }
    end_holds(watcher->thread);
}

static void on_due(const struct delayq_item *item, void *arg)
{
    const struct watcher *watcher = arg;
    REQUIRE(queue_holder() != watcher->thread, "a callback runs under the lock");
    record_delivered(watcher->thread, item);
    handle_items(watcher);
}

static int answer_by_polling(const struct watcher *watcher)
{
    struct step step = watcher->step;
    int count;
    if (step.action == POLL_AFTER_READ) {
        kernel.readable = false;
        ledger.was_read = true;
    }
    do {
        struct delayq_item items[MOST_TAKEN];
        count = delayq_poll(ledger.queue, items, (size_t)step.subject);
        if (record_all(watcher->thread, items, count) > 0)
            handle_items(watcher);
    } while (count == step.subject && step.action != POLL_LEVEL);
    ledger.was_read = false;
    return count;
}

static int answer_by_dispatch(struct watcher *watcher)
{
    ledger.dispatches++;
    int count = delayq_dispatch(ledger.queue, (size_t)watcher->step.subject, on_due, watcher);
    ledger.dispatches--;
    REQUIRE(count <= watcher->step.subject, "a dispatch passed too many items");
    return count;
}

/* They take as long as an item does. */
static int run_watches(void *watcher)
{
    handle_items(watcher);
    return 0;
}

static int take_turn(struct watcher *watcher)
{
    struct turn turn = {.run_watches = run_watches,
                        .loop = watcher,
                        .on_due = on_due,
                        .arg = watcher,
                        .over = &(bool){false}};
    ledger.dispatches++;
    int count = dq_run_turn(ledger.queue, &turn);
    ledger.dispatches--;
    return count;
}

static void require_shutdown(int result)
{
    REQUIRE(result == -ESHUTDOWN && is_finished(), "a watcher was stopped too soon");
}

static void run_loop(struct watcher *watcher)
{
    REQUIRE(dq_attach_loop(ledger.queue) >= 0, "no descriptor");
    /* The first turn is one that some other descriptor has caused. */
    int count;
    while ((count = take_turn(watcher)) >= 0) {
        REQUIRE(dq_before_wait(ledger.queue) == 0, "the timer could not be armed");
        thread_await_descriptor(false);
    }
    require_shutdown(count);
    dq_drop_reference(ledger.queue);
}

void ask_for_descriptor(void)
{
    REQUIRE(delayq_fd(ledger.queue) >= 0, "no descriptor");
}

void watch(int thread, struct step step)
{
    struct watcher watcher = {thread, step};
    if (step.action == LOOP) {
        run_loop(&watcher);
        return;
    }
    ask_for_descriptor();
    bool dispatches = step.action == DISPATCH_LEVEL || step.action == DISPATCH_EDGE;
    int count;
    do {
        thread_await_descriptor(step.action == POLL_EDGE || step.action == DISPATCH_EDGE);
        count = dispatches ? answer_by_dispatch(&watcher) : answer_by_polling(&watcher);
    } while (count >= 0);
    require_shutdown(count);
}
