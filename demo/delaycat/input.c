/* Turns the input into lines, and offers them to the queue. */
#include "input.h"

#include "parse.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_SIZE ((size_t)64 * 1024)
/* A replay holds one read's lines, and each costs over 100 bytes however short it is. */
#define REPLAY_READ_SIZE ((size_t)16 * 1024)

void input_open(struct input *input, const char *path)
{
    bool standard = strcmp(path, "-") == 0;
    input->name = standard ? "stdin" : path;
    input->fd = standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (input->fd < 0 || fstat(input->fd, &status) < 0)
        err(EXIT_FAILURE, "%s", input->name);
    input->regular = S_ISREG(status.st_mode);
    input->buffer = or_exit(malloc(LINE_LIMIT + LINE_EXTRAS + READ_SIZE));
}

static void require_a_time(struct input *input)
{
    if (!input->replay || input->replay->started || input->line_number == 0)
        return;
    const char *wanted = input->replay->format
                             ? "a time in this FORMAT"
                             : "an ISO 8601 date and time, or starts with seconds since 1970";
    const char *advice =
        input->utf16 ? LINE_IS_UTF16
                     : "give a strptime(3) FORMAT, such as --replay='%b %d %T' for Mar 1 23:59:59";
    warnx("%s: no line has %s: %s", input->name, wanted, advice);
    input->failed = true;
}

void input_close(struct input *input)
{
    require_a_time(input);
    free(input->buffer);
    free(input->arrived.entries);
}

static void refuse(struct input *input, uint64_t line_number, const char *reason)
{
    fprintf(stderr, "%s:%" PRIu64 ": %s\n", input->name, line_number, reason);
    input->failed = true;
}

static void add_line(struct input *input, int64_t key, struct line *line, int64_t delay)
{
    line->time = delay;
    line->order = input->arrived.count;
    list_add(&input->arrived, key, line);
    input->accepted += line_is_ended(line);
}

/* Far faster than ceill. */
static int64_t round_up(long double exact)
{
    int64_t whole = (int64_t)exact;
    return whole + ((long double)whole < exact);
}

static void accept_scheduled(struct input *input, const char *start, size_t length)
{
    struct parsed parsed = parse_line(start, length);
    long double exact = (long double)parsed.delay / input->speed;
    if (exact >= (long double)DELAYQ_NEVER)
        parsed.error = "delay is longer than 292 years at this --speed";
    if (parsed.error)
        refuse(input, input->line_number, parsed.error);
    if (parsed.error || !parsed.text)
        return;
    int64_t delay = round_up(exact);
    /*
     * --speed can round different delays up to one nanosecond, where the queue goes by order of
     * offer. So lines are offered in order of how far below it they were.
     */
    add_line(input, (int64_t)((exact - (long double)delay) * 0x1p62L),
             line_make(parsed.text, parsed.length, true), delay);
}

static void time_logged(struct input *input, const struct line *line)
{
    if (input->line_number == 1)
        input->utf16 = is_utf16(line->text, line->length);
    bool in_reach = replay_advance(input->replay, line->text, MIN(line->length, LINE_LIMIT));
    long double exact = (long double)input->replay->elapsed / input->speed;
    if (in_reach && exact < (long double)DELAYQ_NEVER)
        input->replay_delay = round_up(exact);
    else
        refuse(input, input->line_number, "time is over 292 years away, so it is not waited for");
}

/* A line, or part of one that is too long to hold. start[length] is its '\n' if it has `ended`. */
static void accept_part(struct input *input, const char *start, size_t length, bool ended)
{
    bool first = !input->overlong;
    input->overlong = !ended;
    input->line_number += first;
    if (input->replay) {
        struct line *line = line_make(start, length, ended);
        if (first)
            time_logged(input, line);
        add_line(input, 0, line, input->replay_delay);
    } else if (first && ended) {
        accept_scheduled(input, start, length);
    } else if (first) {
        refuse(input, input->line_number, LINE_TOO_LONG);
    }
}

static void split_lines(struct input *input, size_t added)
{
    char *start = input->buffer;
    char *from = start + input->buffered;
    char *end = from + added;
    for (char *newline; (newline = memchr(from, '\n', (size_t)(end - from)));) {
        accept_part(input, start, (size_t)(newline - start), true);
        start = from = newline + 1;
    }
    input->buffered = (size_t)(end - start);
    if (input->buffered > (input->overlong ? 0 : LINE_LIMIT + LINE_EXTRAS)) {
        accept_part(input, start, input->buffered, false);
        input->buffered = 0;
    }
    if (start > input->buffer)
        memmove(input->buffer, start, input->buffered);
}

static void end_last_line(struct input *input)
{
    if (input->buffered == 0 && !input->overlong)
        return;
    if (input->line_number == 0 && memchr(input->buffer, '\r', input->buffered - 1)) {
        refuse(input, 1, "lines end in a bare CR: save the file with LF or CRLF");
        return;
    }
    input->buffer[input->buffered] = '\n';
    split_lines(input, 1);
}

/* False at the end of the input. */
static bool read_once(struct input *input)
{
    size_t size = input->replay ? REPLAY_READ_SIZE : READ_SIZE;
    ssize_t count = read(input->fd, input->buffer + input->buffered, size);
    if (count < 0 && (errno == EINTR || errno == EAGAIN))
        return true;
    if (count > 0) {
        split_lines(input, (size_t)count);
    } else if (count == 0) {
        end_last_line(input);
    } else {
        warn("%s", input->name);
        input->failed = true;
    }
    return count > 0;
}

static void offer_arrived(struct input *input)
{
    list_sort(&input->arrived);
    delayq_lock(input->queue);
    int error = delayq_reserve(input->queue, delayq_size(input->queue) + input->arrived.count);
    input->read_after = delayq_now(input->queue);
    if (!input->origin_fixed)
        input->origin = input->read_after;
    input->origin_fixed |= input->replay && input->replay->started;
    int64_t longest = DELAYQ_NEVER - 1 - input->origin;
    if (input->replay)
        input->read_after = input->origin + MIN(input->replay_delay, longest);
    for (size_t i = 0; i < input->arrived.count && error == 0; i++) {
        struct line *line = input->arrived.entries[i].line;
        line->time = input->origin + MIN(line->time, longest);
        line->order = input->offered++;
        error = delayq_offer_at(input->queue, line->time, line, NULL);
    }
    delayq_unlock(input->queue);
    if (error < 0)
        errx(EXIT_FAILURE, "cannot hold more lines: %s", strerror(-error));
    input->arrived.count = 0;
}

bool input_read(struct input *input)
{
    bool more = read_once(input);
    while (more && input->regular && !input->replay)
        more = read_once(input);
    offer_arrived(input);
    if (!more)
        delayq_close(input->queue);
    return more;
}
