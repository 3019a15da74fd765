/* libFuzzer target: delaycat's parser stays in its line, and dressing a line changes nothing. */
#include "delaycat/parse.h"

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

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (size == 0 || memchr(bytes, '\n', size))
        return -1;
    struct parsed plain = parse_between("", bytes, size, "");
    if (plain.text && bytes[0] != 0xef && bytes[size - 1] != '\r') {
        struct parsed dressed = parse_between("\xef\xbb\xbf \t", bytes, size, "\r");
        require(dressed.text && dressed.delay == plain.delay && dressed.length == plain.length);
    }
    return 0;
}
