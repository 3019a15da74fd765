/* Turns the input into lines, and offers them to the queue. */
#include "input.h"

#include "parse.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_SIZE ((size_t)64 * 1024)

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

void input_close(struct input *input)
{
    free(input->buffer);
    free(input->arrived.entries);
}

static void refuse(struct input *input, uint64_t line_number, const char *reason)
{
    fprintf(stderr, "%s:%" PRIu64 ": %s\n", input->name, line_number, reason);
    input->failed = true;
}

static void accept_line(struct input *input, const char *start, size_t length)
{
    struct parsed parsed = parse_line(start, length);
    long double exact = (long double)parsed.delay / input->speed;
    input->line_number++;
    if (exact >= (long double)DELAYQ_NEVER)
        parsed.error = "delay is longer than 292 years at this --speed";
    if (parsed.error)
        refuse(input, input->line_number, parsed.error);
    if (parsed.error || !parsed.text)
        return;
    struct line *line = or_exit(malloc(sizeof(*line) + parsed.length + 1));
    line->time = (int64_t)exact;
    line->time += (long double)line->time < exact; /* Rounds up, far faster than ceill. */
    line->order = input->line_number;
    line->length = parsed.length + 1;
    memcpy(line->text, parsed.text, parsed.length);
    line->text[parsed.length] = '\n';
    /*
     * --speed can round different delays up to one nanosecond, where the queue goes by order of
     * offer. So lines are offered in order of how far below it they were.
     */
    list_add(&input->arrived, (int64_t)((exact - (long double)line->time) * 0x1p62L), line);
    input->accepted++;
}

static void split_lines(struct input *input, size_t added)
{
    char *start = input->buffer;
    char *from = start + input->buffered;
    char *end = from + added;
    for (char *newline; (newline = memchr(from, '\n', (size_t)(end - from)));) {
        if (!input->skipping)
            accept_line(input, start, (size_t)(newline - start));
        input->skipping = false;
        start = from = newline + 1;
    }
    if ((size_t)(end - start) > LINE_LIMIT + LINE_EXTRAS) {
        refuse(input, ++input->line_number, LINE_TOO_LONG);
        input->skipping = true;
    }
    input->buffered = input->skipping ? 0 : (size_t)(end - start);
    memmove(input->buffer, start, input->buffered);
}

static void end_last_line(struct input *input)
{
    if (input->buffered == 0)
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
    ssize_t count = read(input->fd, input->buffer + input->buffered, READ_SIZE);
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
    input->last_read = delayq_now(input->queue);
    int64_t origin = input->from_start ? input->start : input->last_read;
    int64_t longest = DELAYQ_NEVER - 1 - origin;
    for (size_t i = 0; i < input->arrived.count && error == 0; i++) {
        struct line *line = input->arrived.entries[i].line;
        line->time = origin + (line->time < longest ? line->time : longest);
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
    while (more && input->regular)
        more = read_once(input);
    offer_arrived(input);
    if (!more)
        delayq_close(input->queue);
    return more;
}
