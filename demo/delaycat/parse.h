/* Reads one line of a schedule. */
#ifndef DELAYCAT_PARSE_H
#define DELAYCAT_PARSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Not counting the line's ending or a byte-order mark, which add at most LINE_EXTRAS. */
#define LINE_LIMIT ((size_t)1 << 20)
#define LINE_EXTRAS 4
#define LINE_TOO_LONG "line is longer than 1 MiB"
#define LINE_IS_UTF16 "this looks like UTF-16: save the file as UTF-8"

struct parsed {
    const char *error; /* Why the line is bad, or NULL. */
    const char *text;  /* Within the line. NULL if it is bad, blank or a comment. */
    size_t length;
    int64_t delay; /* Nanoseconds. */
};

bool is_utf16(const char *line, size_t length);

/* line[length] must be its '\n'. */
struct parsed parse_line(const char *line, size_t length);

#endif
