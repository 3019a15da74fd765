/* Gives each of a scenario's threads its steps, and winds the queue up after them. */
#include "steps.h"

#include <stdio.h>

/* Enough to make the timer lazy, and then arm ahead of the head. */
#define MANY_MOVES 64

static const struct scenario *playing;
static struct outcome *noted;
static bool winding_up;
static bool verbose;

static void require_exclusion(int thread)
{
    REQUIRE(queue_holder() < 0 || queue_holder() == thread, "a call did not wait for the lock");
}

static void move_clock(int thread, int64_t change)
{
    if (ledger.options.clock == DELAYQ_CLOCK_MANUAL) {
        delayq_advance(ledger.queue, change);
        require_exclusion(thread);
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

static void note_result(int thread, int result)
{
    if (!winding_up)
        noted->results[thread] = RESULT_BIT(result);
}

static void call_library(int thread, struct step step)
{
    switch (step.action) {
    case OFFER:
    case PUT:
    case PUT_TOKEN:
        note_result(thread, add_item(thread, step));
        break;
    case RESCHEDULE:
    case HASTEN:
    case REPEAT:
        move_item(thread, step);
        break;
    case CREEP:
        ask_for_descriptor();
        for (int extra = MANY_MOVES; extra >= 0; extra--)
            move_item(thread, (struct step){RESCHEDULE, step.subject, step.ms + extra});
        break;
    case REMOVE:
        remove_item(&ledger.items[step.subject]);
        break;
    case CANCEL:
    case CANCEL_TOKEN:
        note_result(thread, cancel_item(thread, step));
        break;
    case FLUSH:
    case FLUSH_TOKEN:
        note_result(thread, flush(thread, step));
        break;
    case CLEAR:
        clear_items();
        break;
    case CLOSE:
        delayq_close(ledger.queue);
        ledger.closed = true;
        break;
    case TRIM:
        delayq_trim(ledger.queue);
        break;
    case LOOK:
        look(step.subject);
        break;
    case LOCK:
        delayq_lock(ledger.queue);
        record_flushes(thread);
        ledger.batch_depth++;
        break;
    case UNLOCK:
        ledger.batch_depth--;
        delayq_unlock(ledger.queue);
        ledger.last_batch_end = kernel.monotonic;
        break;
    case TAKE:
    case TAKE_TOKEN:
        take(thread, step);
        break;
    case INTERRUPT:
        delayq_interrupt(ledger.queue, &ledger.token);
        ledger.interrupted = true;
        break;
    default:
        watch(thread, step);
    }
    require_exclusion(thread);
}

static bool may_wait(enum action action)
{
    return action == TAKE || action == TAKE_TOKEN || action == PUT || action == PUT_TOKEN ||
           action == CANCEL || action == CANCEL_TOKEN || action == FLUSH || action == FLUSH_TOKEN;
}

static void carry_out(int thread, struct step step)
{
    if (may_wait(step.action))
        end_holds(thread);
    begin_call(thread, OTHER_CALL, 0, false);
    switch (step.action) {
    case DONE:
    case FINISH:
        end_holds_by(thread, step);
        break;
    case RETRY:
        note_result(thread, end_holds_by(thread, step));
        break;
    case CANCEL_THREAD:
        thread_cancel(step.subject);
        ledger.calls[step.subject].is_doomed = true;
        break;
    case FREEZE:
        thread_freeze(step.subject, span_of(step));
        ledger.freezes++;
        ledger.last_thaw = later(ledger.last_thaw, kernel.monotonic + span_of(step));
        break;
    case SLEEP:
        thread_sleep(span_of(step));
        break;
    case MOVE_CLOCK:
        move_clock(thread, span_of(step));
        break;
    default:
        call_library(thread, step);
    }
}

static void carry_out_all(int thread, const struct step *steps, int first)
{
    for (int i = first; i < MOST_STEPS && steps[i].action != END; i++) {
        if (verbose)
            printf("                 thread %d begins its step %d: {%d, %d, %d}\n", thread, i,
                   steps[i].action, steps[i].subject, steps[i].ms);
        carry_out(thread, steps[i]);
    }
}

static void run_thread(int thread)
{
    if (thread < ledger.thread_count - 1) {
        const struct step *steps = playing->threads[thread];
        carry_out_all(thread, steps, steps[0].action == SLEEP);
        carry_out(thread, (struct step){.action = DONE});
        return;
    }
    winding_up = true;
    noted->wakeups = tally.wakeups;
    noted->signals = tally.signals;
    carry_out(thread, (struct step){.action = CLOSE});
    carry_out(thread, (struct step){.action = CLEAR});
}

bool is_winding_up(void)
{
    return winding_up;
}

static int count_threads(const struct scenario *scenario, int64_t *start_after)
{
    int count = 0;
    for (; count < MOST_PLAYERS - 1 && scenario->threads[count][0].action != END; count++) {
        /* Running it only to put it to sleep would multiply the schedules for nothing. */
        struct step first = scenario->threads[count][0];
        start_after[count] = first.action == SLEEP ? span_of(first) : 0;
    }
    start_after[count] = DELAYQ_SEC(6);
    return count + 1;
}

const char *play(const struct scenario *scenario, const struct setting *setting,
                 struct schedule schedule, struct outcome *outcome)
{
    playing = scenario;
    noted = outcome;
    winding_up = false;
    verbose = schedule.verbose;
    virtual_reset();
    int64_t start_after[MOST_PLAYERS];
    ledger = (struct ledger){.options = setting->options,
                             .thread_count = count_threads(scenario, start_after)};
    ledger.options.flags |= scenario->flags;
    ledger.options.capacity = scenario->capacity;
    if (delayq_create(&ledger.queue, &ledger.options) < 0)
        return "no queue";
    carry_out_all(ledger.thread_count - 1, scenario->before, 0);

    schedule.queue = ledger.queue;
    if (scenario->contends)
        schedule.trylock = TRYLOCK_FAILS_IF_HELD;
    schedule.thread_count = ledger.thread_count;
    schedule.start_after = start_after;
    schedule.run_thread = run_thread;
    schedule.on_all_asleep = check_all_asleep;
    schedule.on_queue_unlock = record_unlock;
    schedule.timer_slack = setting->timer_slack;
    schedule.most_points = 5000;
    const char *failure = schedule_run(&schedule);
    if (failure)
        return failure;
    struct delayq_stats stats;
    delayq_get_stats(ledger.queue, &stats);
    delayq_destroy(ledger.queue);
    return stats.waiting == 0 ? NULL : "a thread that has ended still counts as waiting";
}
