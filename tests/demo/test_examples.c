/* The examples that run by themselves, and the code in the README and the guide. */
#include "support/check.h"
#include "support/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *output_of(const char *command)
{
    struct process process = process_start(command);
    struct outcome outcome = process_finish(&process);
    assert_string_equal(outcome.err, "");
    assert_equal(outcome.status, 0);
    return outcome.out;
}

/* Steps `text` past `prefix`, if it starts with that. */
static bool consume(const char **text, const char *prefix)
{
    bool found = strncmp(*text, prefix, strlen(prefix)) == 0;
    *text += found ? strlen(prefix) : 0;
    return found;
}

/* Steps `text` past a number and the `suffix` that must follow it. */
static long number_before(const char **text, const char *suffix)
{
    char *end;
    long number = strtol(*text, &end, 10);
    assert_true(end > *text);
    *text = end;
    assert_true(consume(text, suffix));
    return number;
}

struct history {
    int attempts;
    int jittered; /* Back-offs at neither end of their range. */
    char outcome[32];
};

/* Reads one job's lines. No retry may be early or out of range, and nothing may follow its end. */
static struct history history_of(const char *log, const char *job)
{
    struct history history = {0};
    long started = 0;
    long due = 0;
    long limit = 10;
    for (; *log; log += strcspn(log, "\n") + 1) {
        long time = number_before(&log, " ");
        if (!consume(&log, job) || !consume(&log, ": "))
            continue;
        assert_string_equal(history.outcome, "");
        if (consume(&log, "running")) {
            assert_true(time >= due);
            started = time;
            history.attempts++;
        } else if (consume(&log, "failed, next try in ")) {
            long delay = number_before(&log, " ms");
            assert_in_range(delay, limit / 2, limit);
            history.jittered += delay > limit / 2 && delay < limit;
            due = started + delay;
            limit = limit < 80 ? limit * 2 : 80;
        } else {
            snprintf(history.outcome, sizeof(history.outcome), "%.*s", (int)strcspn(log, "\n"),
                     log);
        }
    }
    assert_string_not_equal(history.outcome, "");
    return history;
}

/* The pool acts 100 ms into the slow job's first attempt, unless a busy machine upsets that. */
static const char *pool_log(const char *command, const char *slow_outcome)
{
    int64_t end = monotonic() + PATIENCE;
    for (;;) {
        const char *log = output_of(command);
        struct history slow = history_of(log, "slow");
        if (slow.attempts == 1 && strcmp(slow.outcome, slow_outcome) == 0)
            return log;
        assert_true(monotonic() < end);
    }
}

TEST(the_pool_retries_cancels_and_ends_gracefully)
{
    const char *log = pool_log("demo/worker_pool", "cancelled while running");
    struct history flaky = history_of(log, "flaky");
    assert_equal(flaky.attempts, 3);
    assert_string_equal(flaky.outcome, "done");
    struct history hopeless = history_of(log, "hopeless");
    assert_equal(hopeless.attempts, 7);
    assert_string_equal(hopeless.outcome, "gave up");
    assert_true(flaky.jittered + hopeless.jittered > 0);
    struct history tomorrow = history_of(log, "tomorrow");
    assert_equal(tomorrow.attempts, 0);
    assert_string_equal(tomorrow.outcome, "cancelled while waiting");
}

TEST(a_deploy_of_the_pool_saves_every_job_that_has_not_ended)
{
    const char *log = pool_log("demo/worker_pool deploy", "saved");
    struct history flaky = history_of(log, "flaky");
    assert_string_equal(flaky.outcome, flaky.attempts == 3 ? "done" : "saved");
    struct history hopeless = history_of(log, "hopeless");
    assert_string_equal(hopeless.outcome, hopeless.attempts == 7 ? "gave up" : "saved");
    struct history tomorrow = history_of(log, "tomorrow");
    assert_equal(tomorrow.attempts, 0);
    assert_string_equal(tomorrow.outcome, "saved");
}

/* The sanitizers check the rest: that no worker touches a connection once it is freed. */
TEST(connections_are_freed_safely_in_the_middle_of_heartbeats)
{
    int64_t end = monotonic() + PATIENCE;
    for (long busy = 0; busy == 0;) {
        assert_true(monotonic() < end);
        const char *log = output_of("demo/heartbeats");
        assert_equal(number_before(&log, " connections closed, "), 200);
        busy = number_before(&log, " of them during a heartbeat\n");
        long sent = number_before(&log, " heartbeats sent, ");
        assert_equal(number_before(&log, " received\n"), sent);
        assert_true(sent >= busy);
    }
}

struct ticks {
    long ran;
    long overruns;
    long skipped;
};

/* The overruns must add up to the summary, and each period must be either run or skipped. */
static struct ticks ticks_of(const char *command)
{
    const char *log = output_of(command);
    struct ticks ticks = {0};
    for (; consume(&log, "before tick "); ticks.overruns++) {
        number_before(&log, ": ");
        ticks.skipped += number_before(&log, " skipped\n");
    }
    ticks.ran = number_before(&log, " ticks ran and ");
    assert_equal(number_before(&log, " were skipped in "), ticks.skipped);
    long periods = ticks.ran + ticks.skipped;
    assert_true(periods >= 500);
    assert_in_range(number_before(&log, " ms\n"), periods, periods + PATIENCE / DELAYQ_MS(1));
    return ticks;
}

TEST(the_periodic_task_accounts_for_every_millisecond)
{
    assert_in_range(ticks_of("demo/periodic").ran, 1, 500);
}

TEST(the_periodic_task_reports_each_overrun)
{
    struct ticks ticks = ticks_of("demo/periodic 2500");
    assert_in_range(ticks.overruns, ticks.ran, ticks.ran + 1); /* The first may start late. */
    assert_true(ticks.skipped >= 2 * ticks.ran);
}

TEST(bad_arguments_are_refused)
{
    const char *commands[] = {"demo/worker_pool later", "demo/periodic -1", "demo/periodic 1ms",
                              "demo/periodic 1000000"};
    for (int i = 0; i < COUNT_OF(commands); i++) {
        struct process process = process_start(commands[i]);
        struct outcome outcome = process_finish(&process);
        assert_equal(outcome.status, 2);
        assert_non_null(strstr(outcome.err, "usage"));
    }
}

static void check_integration(const char *program)
{
    char path[1024];
    snprintf(path, sizeof(path), "%s/%s", BUILD_DIR, program);
    if (access(path, F_OK) < 0)
        skip_because("its library is missing, or INTEGRATIONS=none");
    int64_t start = monotonic();
    assert_string_equal(output_of(program), "hello\nworld\n");
    assert_true(monotonic() - start >= DELAYQ_MS(100));
}

TEST(libuv_delivers_in_order_and_ends)
{
    check_integration("demo/with_libuv");
}

TEST(libevent_delivers_in_order_and_ends)
{
    check_integration("demo/with_libevent");
}

TEST(glib_delivers_in_order_and_ends)
{
    check_integration("demo/with_glib");
}

TEST(sd_event_delivers_in_order_and_ends)
{
    check_integration("demo/with_sd_event");
}

TEST(the_readmes_programs_deliver_their_items)
{
    assert_string_equal(output_of("docs/readme-1"), "hello\nworld\n");
    assert_string_equal(output_of("docs/readme-2"), "timed out\n");
}
