/* libFuzzer target: delaycat's readers stay in their line, and dressing a line changes nothing. */
#include "delaycat/parse.h"
#include "delaycat/replay.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static void require(bool condition)
{
    if (!condition)
        abort();
}

/* The block ends with the string, so that AddressSanitizer sees any read beyond it. */
static struct parsed parse_between(const char *before, const uint8_t *bytes, size_t size,
                                   const char *after)
{
    size_t length = strlen(before) + size + strlen(after);
    char *line = malloc(length + 2);
    stpcpy(stpcpy(mempcpy(stpcpy(line, before), bytes, size), after), "\n");
    struct parsed parsed = parse_line(line, length);
    if (parsed.text) {
        const char *end = line + length - (line[length - 1] == '\r');
        require(!parsed.error && parsed.delay >= 0 && parsed.delay < INT64_MAX);
        require(parsed.text > line && parsed.text + parsed.length == end);
        require(parsed.text[0] != ' ' && parsed.text[0] != '\t');
    }
    free(line);
    return parsed;
}

static void fuzz_schedule(const uint8_t *bytes, size_t size)
{
    struct parsed plain = parse_between("", bytes, size, "");
    if (plain.text && bytes[0] != 0xef && bytes[size - 1] != '\r') {
        struct parsed dressed = parse_between("\xef\xbb\xbf \t", bytes, size, "\r");
        require(dressed.text && dressed.delay == plain.delay && dressed.length == plain.length);
    }
}

static void advance(struct replay *replay, const uint8_t *bytes, size_t size, const char *ending)
{
    size_t length = size + strlen(ending);
    char *line = malloc(length + 1);
    stpcpy(mempcpy(line, bytes, size), ending);
    int64_t before = replay->elapsed;
    bool in_reach = replay_advance(replay, line, length);
    require(in_reach ? replay->elapsed >= before : replay->elapsed == before);
    if (replay->format && replay->format->period)
        require((replay->elapsed - before) / 1000000000 <= replay->format->period);
    free(line);
}

/* `text` is the FORMAT, or empty for none. */
static void fuzz_log(const char *text, const uint8_t *at, const uint8_t *end)
{
    static struct format format;
    if (*text && format_compile(&format, text))
        return;
    struct replay plain = {.format = *text ? &format : NULL};
    struct replay dressed = plain;
    for (const uint8_t *newline; at < end; at = newline + (newline < end)) {
        newline = memchr(at, '\n', (size_t)(end - at));
        newline = newline ? newline : end;
        advance(&plain, at, (size_t)(newline - at), "");
        advance(&dressed, at, (size_t)(newline - at), "\r\n");
        require(plain.elapsed == dressed.elapsed && plain.started == dressed.started);
    }
}

/* One line is a schedule's. Of several, the first is a FORMAT, and the rest are a log. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (size == 0)
        return -1;
    const uint8_t *newline = memchr(bytes, '\n', size);
    if (!newline) {
        fuzz_schedule(bytes, size);
        return 0;
    }
    char *format = strndup((const char *)bytes, (size_t)(newline - bytes));
    fuzz_log(format, newline + 1, bytes + size);
    free(format);
    return 0;
}
