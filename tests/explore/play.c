/* Carries out a scenario's steps on the library, and enters each result in the ledger. */
#include "ledger.h"
#include "queue/turn.h"

#include <stdio.h>

#define MOST_TAKEN 4
/* Enough to make a lazy timer arm ahead of the head. */
#define MANY_MOVES 32

static const struct scenario *playing;
static int last_thread;
static bool winding_up;
static bool verbose;
static struct delayq_token token;

static int64_t span_of(struct step step)
{
    return step.ms == NEVER_MS ? DELAYQ_NEVER : DELAYQ_MS(step.ms);
}

/* Odd items are set by delay, and even ones by deadline. */
static void set(struct step step)
{
    struct entry *entry = &ledger.items[step.subject];
    int64_t from = queue_now();
    int64_t delay = span_of(step);
    bool by_delay = step.subject % 2 || delay == DELAYQ_NEVER;
    int64_t time = by_delay ? delay : from + delay;
    delayq_id id = entry->id;
    int result;
    if (step.action == OFFER)
        result = (by_delay ? delayq_offer : delayq_offer_at)(ledger.queue, time, entry, &entry->id);
    else
        result = (by_delay ? delayq_reschedule : delayq_reschedule_at)(ledger.queue, id, time);
    bool missing = step.action == RESCHEDULE && !(entry->pending && entry->id == id);
    REQUIRE(result == (missing ? -ENOENT : ledger.closed ? -ESHUTDOWN : 0), "a wrong result");
    if (result == 0)
        record_set(step.subject, from, delay);
}

static void remove_item(const struct entry *entry)
{
    struct delayq_item item;
    delayq_id id = entry->id;
    if (delayq_remove(ledger.queue, id, &item) == 0)
        record_removed(&item, NULL);
    else
        REQUIRE(!(entry->pending && entry->id == id), "a pending item could not be removed");
}

static int record_all(int thread, const struct delayq_item *items, int count)
{
    REQUIRE(count != -ESHUTDOWN || is_finished(), "shutdown came too soon");
    for (int i = 0; i < count; i++)
        record_delivered(thread, &items[i]);
    return count;
}

static void take(int thread, struct step step)
{
    struct delayq_item items[MOST_TAKEN];
    bool has_token = step.action == TAKE_TOKEN;
    int64_t timeout = span_of(step);
    int64_t end = timeout == DELAYQ_NEVER ? timeout : kernel.monotonic + timeout;
    ledger.calls[thread] = (struct call){kernel.monotonic, end, has_token};
    int result = delayq_take_many(ledger.queue, items, (size_t)step.subject, timeout,
                                  has_token ? &token : NULL);
    REQUIRE((result == -EINTR) == (has_token && ledger.interrupted), "a token was misread");
    REQUIRE(result > 0 || result == -EINTR || result == -ESHUTDOWN || result == -ETIMEDOUT,
            "a take failed");
    if (record_all(thread, items, result) == -ETIMEDOUT)
        check_timed_out(thread);
}

static void watch(int thread, struct step step)
{
    ledger.calls[thread] = (struct call){.start = kernel.monotonic};
    REQUIRE(delayq_fd(ledger.queue) >= 0, "no descriptor");
    for (int turn = 0, count = 0; count >= 0; turn++) {
        /* A loop also polls when something else woke it. */
        if (turn > 0 || step.action != WATCH_LOOP)
            thread_await_descriptor(step.action == WATCH_EDGE);
        if (step.action == WATCH_READ)
            kernel.readable = false;
        do {
            struct delayq_item items[MOST_TAKEN];
            count = step.action == WATCH_LOOP
                        ? delayq_poll(ledger.queue, items, 1)
                        : delayq_poll(ledger.queue, items, (size_t)step.subject);
            if (record_all(thread, items, count) > 0 && step.ms > 0) {
                thread_sleep(span_of(step));
                ledger.calls[thread].start = kernel.monotonic;
            }
        } while (count == step.subject && step.action != WATCH_LEVEL);
    }
}

static void move_clock(int64_t change)
{
    if (ledger.options.clock == DELAYQ_CLOCK_MANUAL) {
        delayq_advance(ledger.queue, change);
        ledger.manual_now += change;
    } else if (ledger.options.clock == DELAYQ_CLOCK_MONOTONIC) {
        return;
    } else {
        if (change < 0 && queue_now() > ledger.highest)
            ledger.highest = queue_now();
        virtual_step(change);
    }
    ledger.last_moved = kernel.monotonic;
}

static void carry_out(int thread, struct step step)
{
    switch (step.action) {
    case OFFER:
    case RESCHEDULE:
        set(step);
        break;
    case HASTEN:
        delayq_fd(ledger.queue);
        for (int extra = MANY_MOVES; extra >= 0; extra--)
            set((struct step){RESCHEDULE, step.subject, step.ms + extra});
        break;
    case REMOVE:
        remove_item(&ledger.items[step.subject]);
        break;
    case CLEAR:
        delayq_clear(ledger.queue, record_removed, NULL);
        break;
    case CLOSE:
        delayq_close(ledger.queue);
        ledger.closed = true;
        break;
    case LOCK:
        delayq_lock(ledger.queue);
        break;
    case UNLOCK:
        delayq_unlock(ledger.queue);
        break;
    case TAKE:
    case TAKE_TOKEN:
        take(thread, step);
        break;
    case INTERRUPT:
        delayq_interrupt(ledger.queue, &token);
        ledger.interrupted = true;
        break;
    case CANCEL:
        thread_cancel(step.subject);
        break;
    case SLEEP:
        thread_sleep(span_of(step));
        break;
    case MOVE_CLOCK:
        move_clock(span_of(step));
        break;
    default:
        watch(thread, step);
    }
}

static void carry_out_all(int thread, const struct step *steps, int first)
{
    for (int i = first; i < MOST_STEPS && steps[i].action != DONE; i++) {
        if (verbose)
            printf("                 thread %d begins its step %d\n", thread, i);
        carry_out(thread, steps[i]);
    }
}

static void run_thread(int thread)
{
    if (thread < last_thread) {
        const struct step *steps = playing->threads[thread];
        carry_out_all(thread, steps, steps[0].action == SLEEP);
        return;
    }
    winding_up = true;
    carry_out(thread, (struct step){.action = CLOSE});
    carry_out(thread, (struct step){.action = CLEAR});
}

bool is_winding_up(void)
{
    return winding_up;
}

const char *play(const struct scenario *scenario, const struct setting *setting,
                 struct schedule schedule, struct delayq_stats *stats)
{
    int64_t start_after[MOST_PLAYERS];
    playing = scenario;
    winding_up = false;
    verbose = schedule.verbose;
    token = (struct delayq_token){0};
    for (last_thread = 0; last_thread < MOST_PLAYERS - 1; last_thread++) {
        struct step first = scenario->threads[last_thread][0];
        if (first.action == DONE)
            break;
        /* Running it only to put it to sleep would multiply the schedules for nothing. */
        start_after[last_thread] = first.action == SLEEP ? span_of(first) : 0;
    }
    virtual_reset();
    ledger = (struct ledger){.options = setting->options};
    if (delayq_create(&ledger.queue, &setting->options) < 0)
        return "no queue";
    carry_out_all(last_thread, scenario->before, 0);

    schedule.thread_count = ledger.thread_count = last_thread + 1;
    schedule.start_after = start_after;
    schedule.most_points = 5000;
    start_after[last_thread] = DELAYQ_SEC(6);
    schedule.run_thread = run_thread;
    schedule.on_all_asleep = check_all_asleep;
    schedule.timer_slack = setting->timer_slack;
    const char *failure = schedule_run(&schedule);
    if (failure)
        return failure;
    delayq_get_stats(ledger.queue, stats);
    delayq_destroy(ledger.queue);
    return stats->waiting == 0 ? NULL : "a thread that has ended still counts as waiting";
}
