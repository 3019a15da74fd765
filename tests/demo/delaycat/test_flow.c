/* How far delaycat reads ahead of what it has written. */
#include "support/delaycat.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>

#define PIPE_SIZE (64 * 1024)
/* Lines are numbered, and are this long in the input and in the output. */
#define LINE_IN 32
#define LINE_OUT 28
/* Two pipes, two reads and what the workers have in hand come to less. */
#define MOST_AHEAD (6 * PIPE_SIZE / LINE_OUT)

struct stream {
    struct process process;
    int sent;
    int received;
};

static struct stream start_stream(const char *arguments)
{
    struct stream stream = {.process = start(arguments)};
    assert_true(fcntl(stream.process.in, F_SETPIPE_SZ, PIPE_SIZE) > 0);
    assert_true(fcntl(stream.process.out, F_SETPIPE_SZ, PIPE_SIZE) > 0);
    return stream;
}

/* False if the pipe stayed full. `delay` is three characters. */
static bool send_some(struct stream *stream, const char *delay, int64_t patience)
{
    struct pollfd room = {.fd = stream->process.in, .events = POLLOUT};
    if (poll(&room, 1, (int)(patience / DELAYQ_MS(1))) == 0)
        return false;
    char text[PIPE_BUF + 1];
    for (size_t at = 0; at < PIPE_BUF; at += LINE_IN)
        snprintf(text + at, LINE_IN + 1, "%.3s %027d\n", delay, stream->sent++);
    type(&stream->process, text);
    return true;
}

static void receive_one(struct stream *stream, int fd)
{
    char expected[LINE_OUT + 1];
    char line[LINE_OUT];
    snprintf(expected, sizeof(expected), "%027d\n", stream->received++);
    assert_true(is_readable(fd, PATIENCE));
    assert_equal(read(fd, line, LINE_OUT), LINE_OUT);
    assert_memory_equal(line, expected, LINE_OUT);
}

static void finish_stream(struct stream *stream, int fd)
{
    while (stream->received < stream->sent)
        receive_one(stream, fd);
    struct outcome outcome = process_finish(&stream->process);
    assert_string_equal(outcome.out, "");
    assert_string_equal(outcome.err, "");
    assert_ok(outcome.status);
}

static void send_until_blocked(struct stream *stream, int output)
{
    while (send_some(stream, "0ms", DELAYQ_MS(100)) || !is_readable(output, 0))
        assert_in_range(stream->sent, 0, MOST_AHEAD);
}

TEST_ALL_BACKENDS(a_source_faster_than_the_reader_gets_only_so_far_ahead)
{
    struct stream stream = start_stream("");
    while (stream.sent < 3 * MOST_AHEAD * effort()) {
        if (!send_some(&stream, "1us", 0))
            receive_one(&stream, stream.process.out);
        assert_in_range(stream.sent - stream.received, 0, MOST_AHEAD);
    }
    finish_stream(&stream, stream.process.out);
}

TEST_ALL_BACKENDS(reading_stops_with_the_reader_and_resumes_with_it)
{
    struct stream stream = start_stream("");
    send_until_blocked(&stream, stream.process.out);
    finish_stream(&stream, stream.process.out);
}

TEST_ALL_BACKENDS(reading_waits_for_a_backlog_that_fell_due_later)
{
    struct stream stream = start_stream("");
    struct pollfd room = {.fd = stream.process.in, .events = POLLOUT};
    char text[PIPE_BUF + 1];
    for (size_t at = 0; at < PIPE_BUF; at += 4)
        memcpy(text + at, "0.2\n", 5);
    /* Each of these lines is one byte of output. */
    int backlog = 0;
    for (; backlog < 2 * PIPE_SIZE && poll(&room, 1, 100) == 1; backlog += PIPE_BUF / 4)
        type(&stream.process, text);
    sleep_for(DELAYQ_MS(250));
    int drained = 0;
    while (drained < backlog / 3) {
        while (send_some(&stream, "0ms", DELAYQ_MS(10)))
            assert_in_range(stream.sent, 0, MOST_AHEAD);
        drained += (int)read(stream.process.out, text, PIPE_BUF);
    }
    struct outcome outcome = process_finish(&stream.process);
    assert_equal((int)outcome.out_length + drained, backlog + stream.sent * LINE_OUT);
    assert_ok(outcome.status);
}

TEST_ALL_BACKENDS(an_output_that_was_left_non_blocking_is_waited_for)
{
    int ends[2];
    assert_ok(pipe2(ends, O_NONBLOCK));
    if (ends[1] > 9)
        skip_because("a shell can name only descriptors 0 to 9");
    assert_true(fcntl(ends[1], F_SETPIPE_SZ, PIPE_SIZE) > 0);
    char redirection[16];
    snprintf(redirection, sizeof(redirection), ">&%d", ends[1]);
    struct stream stream = start_stream(redirection);
    close(ends[1]);
    send_until_blocked(&stream, ends[0]);
    finish_stream(&stream, ends[0]);
    close(ends[0]);
}

TEST_ALL_BACKENDS(a_log_is_read_only_a_little_ahead_of_its_time)
{
    struct stream stream = start_stream("--replay --stats");
    type(&stream.process, "1772388107 now\n1772398107 later\n");
    assert_string_equal(read_line(stream.process.out), "1772388107 now");
    while (send_some(&stream, "at ", DELAYQ_MS(100)))
        assert_in_range(stream.sent, 0, MOST_AHEAD);
    assert_ok(kill(stream.process.pid, SIGTERM));
    /* It slept, though there was more to read. */
    const char *wakeups = strstr(process_finish(&stream.process).err, "wake-ups");
    assert_non_null(wakeups);
    assert_in_range(strtol(wakeups + 8, NULL, 10), 0, 20);
}

TEST_ALL_BACKENDS(lines_that_are_not_due_are_read_ahead_without_limit)
{
    struct stream stream = start_stream("");
    while (stream.sent < 3 * MOST_AHEAD)
        assert_true(send_some(&stream, "24h", PATIENCE));
    type(&stream.process, "2ms second\n1ms first\n");
    assert_string_equal(read_line(stream.process.out), "first");
    assert_string_equal(read_line(stream.process.out), "second");
    assert_ok(kill(stream.process.pid, SIGINT));
    char message[64];
    snprintf(message, sizeof(message), " %d lines pending\n", stream.sent);
    assert_contains(process_finish(&stream.process).err, message);
}
