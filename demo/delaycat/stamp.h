/* Finds a time in a line of a log. */
#ifndef DELAYCAT_STAMP_H
#define DELAYCAT_STAMP_H

#include "format.h"

#include <stdbool.h>
#include <stddef.h>

struct stamp {
    int64_t seconds; /* As written: since 1970 in its zone, or since its format's period began. */
    int32_t nanoseconds;
    int32_t offset; /* Seconds east of UTC. */
    bool zoned;     /* The line gave `offset`. */
};

/*
 * Each line is followed by a NUL, and may have others in it. A time must begin in its first
 * `length` bytes. The work is linear in the line's length.
 */
bool stamp_find(struct stamp *stamp, const char *line, size_t length, const struct format *format);
bool stamp_find_iso(struct stamp *stamp, const char *line, size_t length);

/* Reads a time since 1970 at the line's start. Returns the end of its whole part, or NULL. */
const char *stamp_read_leading(struct stamp *stamp, const char *line);

#endif
