/* delaycat --replay, end to end. */
#include "support/delaycat.h"

#include <signal.h>
#include <stdlib.h>

#define LOG BUILD_DIR "/tests/replayed.log"
#define SAVE(literal) save(LOG, literal, sizeof(literal) - 1)

TEST_ALL_BACKENDS(lines_come_out_whole_in_their_order_and_not_early)
{
    static const char log[] = "\357\273\277# title\r\n\r\n  \0 2026-03-01 18:00:00,5 a %s\r\n"
                              "2026-03-01 18:00:50.5 b\n\tat c\n2026-03-01 18:00:10 d\n\xff";
    SAVE(log);
    int64_t started = monotonic();
    struct outcome outcome = run("--replay --speed 1000 --stats " LOG);
    assert_true(monotonic() - started >= DELAYQ_MS(50));
    assert_ok(outcome.status);
    assert_equal(outcome.out_length, sizeof(log));
    assert_memory_equal(outcome.out, log, sizeof(log) - 1);
    assert_contains(outcome.err, "\nlines     7\n");
    assert_contains(outcome.err, "early        0\n");
}

TEST_ALL_BACKENDS(order_holds_across_many_reads)
{
    static char log[1 << 18];
    uint64_t seed = 1;
    size_t length = 0;
    for (uint32_t n = 0; length < sizeof(log) - 32; n++)
        length += (size_t)sprintf(log + length, "(%u) %u\n", n + random_below(&seed, 50), n);
    save(LOG, log, length);
    struct outcome outcome = run("--replay='(%s)' --speed 1e6 <" LOG);
    assert_ok(outcome.status);
    assert_string_equal(outcome.out, log);
}

TEST_ALL_BACKENDS(a_slow_pipe_flows_and_its_clock_starts_at_the_first_time)
{
    struct process process = start("--replay=%T --stats");
    type(&process, "title\n");
    assert_string_equal(read_line(process.out), "title");
    sleep_for(DELAYQ_MS(30));
    int64_t sent = monotonic();
    type(&process, "23:59:59.99 a\n00:00:00.0");
    assert_string_equal(read_line(process.out), "23:59:59.99 a");
    type(&process, "2 b\n");
    assert_string_equal(read_line(process.out), "00:00:00.02 b");
    assert_true(monotonic() - sent >= DELAYQ_MS(30));
    /* Counted from its arrival, this would be on time. */
    sleep_for(DELAYQ_MS(40));
    type(&process, "00:00:00.03 c\n");
    struct outcome outcome = process_finish(&process);
    assert_string_equal(outcome.out, "00:00:00.03 c\n");
    assert_contains(outcome.err, " max ");
    assert_true(strtod(strstr(outcome.err, " max ") + 5, NULL) >= 30e3);
    assert_ok(outcome.status);
}

TEST(a_file_starts_before_the_rest_of_it_is_read)
{
    SAVE("1772388107 now\n1772398107 later\n");
    assert_ok(truncate(LOG, (off_t)64 * MEBIBYTE));
    struct process process = start("--replay " LOG);
    assert_string_equal(read_line(process.out), "1772388107 now");
    assert_ok(kill(process.pid, SIGTERM));
    assert_contains(process_finish(&process).err, " 1 line pending\n");
    assert_ok(unlink(LOG));
}

TEST_ALL_BACKENDS(a_line_of_any_length_is_printed_whole_and_has_one_time)
{
    static char log[3 * MEBIBYTE];
    int length = snprintf(log, sizeof(log), "10:00:00 %*s\n10:00:00.01 %*s\n", 3 * MEBIBYTE / 2,
                          "20:00:00", 5 * MEBIBYTE / 4, "end");
    save(LOG, log, (size_t)length - 1);
    struct outcome outcome = run("--replay=%T --stats " LOG);
    assert_ok(outcome.status);
    assert_true(strcmp(outcome.out, log) == 0);
    assert_contains(outcome.err, "\nlines     2\n");
}

TEST(a_log_with_no_time_is_an_error_that_shows_how_to_give_a_format)
{
    SAVE("Mar  1 23:59:59 host a\n");
    const char *arguments[] = {"--replay " LOG, "--replay=%F " LOG};
    for (int i = 0; i < COUNT_OF(arguments); i++) {
        struct outcome outcome = run(arguments[i]);
        assert_contains(outcome.err, LOG ": no line has ");
        assert_contains(outcome.err, "--replay='%b %d %T'");
        assert_equal(outcome.status, 1);
    }
    assert_ok(run("--replay='%b %d %T' " LOG).status);
    assert_ok(run("--replay </dev/null").status);
    SAVE("\377\376x\0\n\0");
    assert_contains(run("--replay " LOG).err, "UTF-16");
}

TEST(a_time_beyond_reach_is_reported_and_its_line_kept)
{
    static const char log[] = "2026-03-01T10:00Z a\n9999-12-31T23:59Z b\n2027-03-01T10:00Z c\n";
    SAVE(log);
    struct outcome outcome = run("--replay --speed 0.001 " LOG);
    assert_string_equal(outcome.out, log);
    assert_contains(outcome.err, LOG ":2: time is over 292 years");
    assert_contains(outcome.err, LOG ":3: time is over 292 years");
    assert_equal(outcome.status, 1);
}
