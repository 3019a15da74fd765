/* Works out how long after the first line of a log each line is due. */
#ifndef DELAYCAT_REPLAY_H
#define DELAYCAT_REPLAY_H

#include "stamp.h"

/* Zero it first, but for `format`. */
struct replay {
    const struct format *format; /* NULL for ISO 8601, or a time since 1970. */
    bool started;                /* A line has had a time. */
    bool by_number;              /* The last time was one since 1970, at a line's start. */
    struct stamp latest;
    int64_t elapsed; /* Nanoseconds from the first time to `latest`. It never falls. */
};

/*
 * Moves `elapsed` on to the line's time, if it has one and that is later. False, and nothing moves,
 * if that is over 292 years after the first. The line is as for stamp_find.
 */
bool replay_advance(struct replay *replay, const char *line, size_t length);

#endif
