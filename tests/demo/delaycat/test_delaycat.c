/* delaycat, end to end. */
#include "support/delaycat.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SCHEDULE BUILD_DIR "/tests/schedule.txt"
#define SAVE(literal) save(SCHEDULE, literal, sizeof(literal) - 1)

TEST_ALL_BACKENDS(the_trace_comes_out_as_its_stable_sort_and_nothing_is_early)
{
    static char sorted[1 << 16];
    /* The second speed leaves many different delays in each nanosecond. */
    const char *arguments[] = {"--stats --speed 2000 demo/llm-requests.txt",
                               "--stats --speed 1e10 <demo/llm-requests.txt"};
    FILE *sort =
        popen(/* NOLINT(cert-env33-c) */
              "grep -v '^#' demo/llm-requests.txt | LC_ALL=C sort -s -n -k1,1 | cut -d' ' -f2-",
              "r");
    assert_true(fread(sorted, 1, sizeof(sorted) - 1, sort) > 0);
    assert_ok(pclose(sort));
    for (int i = 0; i < COUNT_OF(arguments); i++) {
        struct outcome outcome = run(arguments[i]);
        assert_ok(outcome.status);
        assert_string_equal(outcome.out, sorted);
        assert_contains(outcome.err, variant == 1 ? "io_uring" : variant == 2 ? "epoll" : "take");
        assert_contains(outcome.err, "\nlines     1000\nwake-ups  ");
        assert_contains(outcome.err, "\nlateness  p50 ");
        assert_contains(outcome.err, "early        0\n");
    }
}

TEST_ALL_BACKENDS(a_file_as_people_save_it_gives_the_same_result)
{
    SAVE("\357\273\277# title\r\n\r\n  20ms\tthird\r\n0.01 first \r\n\t10MS  sec\0nd");
    struct outcome outcome = run(SCHEDULE);
    assert_ok(outcome.status);
    assert_string_equal(outcome.err, "");
    assert_equal(outcome.out_length, 20);
    assert_memory_equal(outcome.out, "first \nsec\0nd\nthird\n", 20);
}

TEST_ALL_BACKENDS(a_pipe_flows_while_open_and_delays_count_from_arrival)
{
    struct process process = start("");
    type(&process, "2ms b\n1ms a\n30m");
    assert_string_equal(read_line(process.out), "a");
    assert_string_equal(read_line(process.out), "b");
    sleep_for(DELAYQ_MS(30));
    int64_t sent = monotonic();
    type(&process, "s c\n");
    assert_string_equal(read_line(process.out), "c");
    assert_true(monotonic() - sent >= DELAYQ_MS(30));
    type(&process, "10ms last");
    struct outcome outcome = process_finish(&process);
    assert_string_equal(outcome.out, "last\n");
    assert_ok(outcome.status);
}

TEST_ALL_BACKENDS(from_start_counts_a_pipes_delays_from_the_start)
{
    int64_t before_start = monotonic();
    struct process process = start("--from-start --stats");
    type(&process, "100ms a\n");
    assert_string_equal(read_line(process.out), "a");
    assert_true(monotonic() - before_start >= DELAYQ_MS(100));
    /* Counted from their arrival, these would be on time. */
    type(&process, "20ms d\n0 b\n10ms c\n");
    struct outcome outcome = process_finish(&process);
    assert_string_equal(outcome.out, "b\nc\nd\n");
    assert_contains(outcome.err, " p50 ");
    assert_true(strtod(strstr(outcome.err, " p50 ") + 5, NULL) >= 80e3);
    assert_ok(outcome.status);
}

TEST(a_log_of_seconds_since_1970_is_refused_rather_than_waited_for)
{
    SAVE("0 a\n1798192800.25 GET /\n");
    struct outcome outcome = run(SCHEDULE);
    assert_string_equal(outcome.out, "a\n");
    assert_contains(outcome.err, SCHEDULE ":2: this looks like a time since 1970");
    assert_equal(outcome.status, 1);
}

TEST_ALL_BACKENDS(a_signal_that_starts_ignored_stays_ignored)
{
    const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    if (variant == DELAYQ_BACKEND_URING)
        require_backend();
    for (int i = 0; i < COUNT_OF(numbers); i++) {
        signal(numbers[i], SIG_IGN);
        struct process process = start("");
        signal(numbers[i], SIG_DFL);
        type(&process, "0 now\n100ms later\n");
        assert_string_equal(read_line(process.out), "now");
        assert_ok(kill(process.pid, numbers[i]));
        struct outcome outcome = process_finish(&process);
        assert_string_equal(outcome.out, "later\n");
        assert_string_equal(outcome.err, "");
        assert_ok(outcome.status);
    }
}

TEST_ALL_BACKENDS(a_closed_stream_fails_only_a_run_that_needs_it)
{
    const struct {
        const char *arguments;
        const char *out;
        const char *message;
        int status;
    } cases[] = {
        {"<&-", "", "stdin: Bad file descriptor", 1},
        {SCHEDULE " <&-", "1234567\n", "", 0},
        {"<" SCHEDULE " >&-", "", "write error: Bad file descriptor", 1},
        {"--stats <" SCHEDULE " 2>&-", "1234567\n", "", 0},
        {"--stats " SCHEDULE " <&- >&- 2>&-", "", "", 1},
    };
    /* A write error ends the program at once, with its other workers unjoined. */
    assert_ok(setenv("TSAN_OPTIONS", "report_thread_leaks=0", 1));
    SAVE("0 1234567\n");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome = run(cases[i].arguments);
        assert_string_equal(outcome.out, cases[i].out);
        assert_contains(outcome.err, cases[i].message);
        assert_equal(outcome.status, cases[i].status);
    }
    /* An eventfd in the place of the output would accept these eight bytes. */
    SAVE("0 1234567\n1h later\n");
    assert_equal(run("<" SCHEDULE " >&-").status, 1);
}

TEST_ALL_BACKENDS(ctrl_c_says_how_many_lines_were_pending)
{
    /* This program may itself have been started in the background. */
    signal(SIGINT, SIG_DFL);
    struct process process = start("");
    type(&process, "1h a\n106751.99d b\n0 now\n");
    assert_string_equal(read_line(process.out), "now");
    assert_ok(kill(process.pid, SIGINT));
    struct outcome outcome = process_finish(&process);
    assert_contains(outcome.err, " 2 lines pending\n");
    assert_equal(outcome.status, 128 + SIGINT);
}

TEST_ALL_BACKENDS(a_write_error_is_reported)
{
    SAVE("0 a\n1h b\n");
    struct outcome outcome = run(SCHEDULE " >/dev/full");
    assert_contains(outcome.err, "write error: No space");
    assert_equal(outcome.status, 1);
}

TEST_ALL_BACKENDS(no_input_is_no_error)
{
    struct outcome outcome = run("--stats - </dev/null");
    assert_contains(outcome.err, "lines     0\n");
    assert_ok(outcome.status);
}

TEST(bad_lines_are_named_and_the_rest_delivered)
{
    SAVE("delay text\n0 a\n\n0,5 x\n0 b\n300d too slow\n10:30 tea\n");
    struct outcome outcome = run("--speed 0.001 " SCHEDULE);
    assert_string_equal(outcome.out, "a\nb\n");
    assert_contains(outcome.err, SCHEDULE ":1: expected a delay");
    assert_contains(outcome.err, SCHEDULE ":4: comma");
    assert_contains(outcome.err, SCHEDULE ":6: delay is longer than 292 years");
    assert_contains(outcome.err, SCHEDULE ":7: a date or time of day");
    assert_equal(outcome.status, 1);
}

TEST(bare_carriage_returns_are_not_taken_for_one_line)
{
    SAVE("0 a\r0 b\r");
    struct outcome outcome = run(SCHEDULE);
    assert_contains(outcome.err, ":1: lines end in a bare CR");
    assert_equal(outcome.status, 1);
}

TEST(a_line_may_be_one_mebibyte_and_no_more)
{
    static char text[6 * MEBIBYTE];
    int length = snprintf(text, sizeof(text), "0 %0*d\r\n0 %0*d\n0 %0*d\n0 end\nbad\n",
                          MEBIBYTE - 2, 1, MEBIBYTE - 1, 2, 3 * MEBIBYTE, 3);
    save(SCHEDULE, text, (size_t)length);
    struct outcome outcome = run(SCHEDULE);
    assert_equal(outcome.out_length, MEBIBYTE + 3);
    assert_string_equal(outcome.out + MEBIBYTE - 3, "1\nend\n");
    assert_string_equal(outcome.err, SCHEDULE ":2: line is longer than 1 MiB\n" SCHEDULE
                                              ":3: line is longer than 1 MiB\n" SCHEDULE
                                              ":5: expected a delay first, such as 1.5 or 10ms\n");
}

TEST(an_endless_line_is_refused_before_it_ends)
{
    static char text[MEBIBYTE + 100];
    memset(text, '1', sizeof(text) - 1);
    struct process process = start("");
    type(&process, text);
    assert_string_equal(read_line(process.err), "stdin:1: line is longer than 1 MiB");
    assert_equal(process_finish(&process).status, 1);
}

TEST(help_and_version_work)
{
    struct outcome outcome = run("--help");
    assert_contains(outcome.out, "Usage: delaycat");
    assert_ok(outcome.status);
    assert_string_equal(run("--version").out, "delaycat " DELAYQ_VERSION "\n");
    assert_equal(run("--help >/dev/full").status, 1);
}

TEST(a_bad_command_line_or_file_is_explained)
{
    const struct {
        const char *arguments;
        const char *message;
        int status;
    } cases[] = {
        {"--backend poll", "--backend", 2},
        {"--speed 0", "--speed", 2},
        {"--speed nan", "--speed", 2},
        {"--speed 1,5", "--speed", 2},
        {"--workers 0", "--workers", 2},
        {"--workers 2", "take", 2},
        {"--replay=%T.%f", "leave out the fraction", 2},
        {"--replay %T", "write --replay='%T'", 2},
        {"--what", "--help", 2},
        {"a b", "one FILE", 2},
        {"no-%s-file", "no-%s-file: No such", 1},
        {"demo", "demo: Is a directory", 1},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome = run(cases[i].arguments);
        assert_contains(outcome.err, cases[i].message);
        assert_equal(outcome.status, cases[i].status);
    }
}
