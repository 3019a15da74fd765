/*
 * Works out how long after the first line of a log each line is due.
 *
 * A time may stand for several moments: one in each year or day, or two when clocks go back. Logs
 * are a little out of order, so it is the first that is at most a quarter of that spacing before
 * the latest.
 */
#include "replay.h"

#include <delayq.h>
#include <stdlib.h>
#include <time.h>

static int64_t utc(const struct stamp *stamp)
{
    return stamp->seconds - stamp->offset;
}

static int64_t modulo(int64_t value, int64_t period)
{
    return (value % period + period) % period;
}

/* A number at a line's start may be an id before a date, or a size in a log of dates. */
static bool find_time(struct replay *replay, struct stamp *stamp, const char *line, size_t length)
{
    if (replay->format)
        return stamp_find(stamp, line, length, replay->format);
    struct stamp number;
    const char *end = stamp_read_leading(&number, line);
    bool certain = end && (replay->by_number || *end == '.');
    if (!certain && stamp_find_iso(stamp, line, length)) {
        replay->by_number = false;
        return true;
    }
    if (!end || (!certain && replay->started &&
                 llabs(number.seconds - utc(&replay->latest)) > LEAP_YEAR_SECONDS))
        return false;
    *stamp = number;
    replay->by_number = true;
    return true;
}

static int32_t local_offset_at(int64_t seconds)
{
    struct tm tm;
    return localtime_r(&(time_t){(time_t)seconds}, &tm) ? (int32_t)tm.tm_gmtoff : 0;
}

/* Not mktime, which may take either of the two hours that have one name. */
static int32_t local_offset(const struct replay *replay, int64_t written)
{
    int32_t before = local_offset_at(written - DAY_SECONDS);
    int32_t after = local_offset_at(written + DAY_SECONDS);
    if (before == after || local_offset_at(written - after) != after)
        return before;
    if (local_offset_at(written - before) != before)
        return after;
    int64_t back = replay->started ? utc(&replay->latest) - (written - before) : 0;
    return back > (before - after) / 4 ? after : before;
}

/* From the latest time to this one, of a format whose times repeat. */
static int64_t seconds_around(const struct replay *replay, const struct stamp *stamp)
{
    const struct format *format = replay->format;
    const struct stamp *latest = &replay->latest;
    int64_t quarter = format->period / 4;
    int64_t seconds = modulo(utc(stamp) - utc(latest) + quarter, format->period) - quarter;
    /* A year has a leap day only if a line falls on it. */
    int64_t to_leap_day = modulo(format->leap_day - latest->seconds, format->period);
    int64_t as_written = seconds + stamp->offset - latest->offset;
    bool skipped = format->leap_day && to_leap_day > 0 && as_written >= to_leap_day + DAY_SECONDS;
    return skipped ? seconds - DAY_SECONDS : seconds;
}

bool replay_advance(struct replay *replay, const char *line, size_t length)
{
    struct stamp stamp;
    if (!find_time(replay, &stamp, line, length))
        return true;
    /* Without a year, nothing says on which days the local zone changed. */
    bool repeats = replay->format && replay->format->period;
    if (!stamp.zoned && !repeats)
        stamp.offset = local_offset(replay, stamp.seconds);
    if (!replay->started)
        replay->latest = stamp;
    replay->started = true;

    int64_t seconds = repeats ? seconds_around(replay, &stamp) : utc(&stamp) - utc(&replay->latest);
    if (seconds < 0)
        return true;
    if (seconds >= (DELAYQ_NEVER - replay->elapsed) / DELAYQ_SEC(1))
        return false;
    int64_t step = DELAYQ_SEC(seconds) + stamp.nanoseconds - replay->latest.nanoseconds;
    if (step > 0) {
        replay->elapsed += step;
        replay->latest = stamp;
    }
    return true;
}
