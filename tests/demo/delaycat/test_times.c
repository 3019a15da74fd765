/* When delaycat --replay finds each line of a log to be due. */
#include "support/check.h"

#include "delaycat/replay.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
#define HOUR 3600.0
#define DAY 86400.0

/* A line, and how many seconds after the first it is due. */
struct timed {
    const char *text;
    double due;
};

static struct replay start_in(const char *zone, const char *text)
{
    static struct format format;
    assert_ok(setenv("TZ", zone, 1));
    tzset();
    assert_null(text ? format_compile(&format, text) : NULL);
    return (struct replay){.format = text ? &format : NULL};
}

static void assert_due(struct replay *replay, const char *line, int64_t due)
{
    assert_true(replay_advance(replay, line, strlen(line)));
    if (replay->elapsed != due)
        fail_msg("%s: due after %" PRId64 " ns, not %" PRId64, line, replay->elapsed, due);
}

static void assert_log(const char *zone, const char *format, const struct timed *lines)
{
    struct replay replay = start_in(zone, format);
    for (; lines->text; lines++)
        assert_due(&replay, lines->text, DELAYQ_US((int64_t)(lines->due * 1e6 + 0.25)));
}
#define LOG_IN(zone, format, ...) assert_log(zone, format, (struct timed[]){__VA_ARGS__, {0}})
#define LOG(format, ...) LOG_IN("UTC0", format, __VA_ARGS__)

TEST(common_logs_need_no_format)
{
    LOG(NULL, {"2026-03-01 18:01:47,978 INFO a", 0}, {"\tat a.B.run(B.java:12)", 0},
        {"2026-03-01 19:01:48,000 WARN b", HOUR + 0.022}, {"", HOUR + 0.022});
    LOG(NULL, {"TIMESTAMP,Context,Generated", 0}, {"2026-03-01 18:15:46.6805900,374,44", 0},
        {"2026-03-01 18:15:50.9951690,396,109", 4.314579});
    LOG(NULL, {"#open\t2026-03-01-17-00-00", 0}, {"#fields\tts\tuid", 0}, {"1772388107.25\tC1", 0},
        {"1772388109.000001\tC2", 1.750001});
    LOG(NULL, {"{\"time\":\"2026-03-01T18:01:47.5Z\",\"until\":\"2027-01-01T00:00:00Z\"}", 0},
        {"{\"n\":1,\"time\":\"2026-03-01T18:01:49Z\",\"until\":\"2028-01-01T00:00:00Z\"}", 1.5});
}

TEST(other_logs_are_read_by_their_format)
{
    LOG("(%s)", {"(1772388107.249713) can0 123#00", 0}, {"(1772388108.25) can0", 1.000287});
    LOG("%b %d %T", {"Mar  1 23:59:59 host a", 0}, {"<34>Mar\302\240 2 00:00:01 b", 2},
        {"\033[32mMar 02 00:00:01.5 c", 2.5});
    LOG("[%d/%b/%Y:%T %z]", {"::1 - - [01/Mar/2026:18:01:47 +0100] \"GET /\"", 0},
        {"::1 - - [01/Mar/2026:12:31:50 -0430] \"GET /\"", 3});
    LOG("%T", {"475123 10:15:02.000417 read(3)", 0}, {"7     10:15:03.000418 exit(0)", 1.000001});
    LOG("%y%m%d %H%M%S", {"081109 203615 148 INFO", 0}, {"081110 203616 1 INFO", DAY + 1});
    LOG("%m%d %T", {"I0301 18:01:47.25 1 a.go:1]", 0}, {"W0302 18:01:48.5 b", DAY + 1.25});
    LOG("[%s]", {"[    0.000000] Linux", 0}, {"[   12.500000] usb", 12.5});
    LOG("[%c]", {"[Sun Dec  4 04:47:44 2005]", 0}, {"[Sun Dec 04 04:47:45.5 2005]", 1.5});
    LOG("%-m/%-d/%Y %r", {"3/1/2026 11:59:59.5 AM", 0}, {"3/1/2026 12:00:00 PM", 0.5},
        {"3/1/2026 1:00:00 pm", HOUR + 0.5}, {"3/2/2026 12:00:00 AM", 12 * HOUR + 0.5});
    LOG("%j/%Y %R", {"365/2025 23:59", 0}, {"002/2026 00:00", DAY + 60});
    LOG("\"time\":%s", {"{\"pid\":7,\"time\":1772388107250}", 0},
        {"{\"time\":1772388108500}", 1.25});
    LOG("%F %T %Z,", {"2026-03-01 18:01:47 CET,", 0}, {"2026-03-01 19:01:48 +01,", 1});
    LOG("%%%n%T", {"09:00:00 5% 10:00:00", 0}, {"09:00:00 %10:00:02", 2});
}

TEST(every_spelling_of_a_moment_is_the_same_time)
{
    const char *lines[] = {
        "2026-03-01T18:02:00Z",
        "2026-03-01t18:02:00z",
        "2026-03-01 19:02:00",
        "2026-03-01\t19:02:00",
        "2026-03-01T18:02Z",
        "20260301T180200Z",
        "2026-03-01T20:02:00+02",
        "2026-03-01T23:47:00+0545",
        "2026-03-01T14:32:00,0-03:30",
        "2026-03-02T08:02:00+14:00",
        "2026-03-01 11:02:00.000 -0700 MST",
        "2026-03-01 18:02:00 UTC [7]",
        "2026-03-01 20:02:00 GMT+02:00",
        "2026-03-01 19:02:00 -12 dBm",
        "2026-03-01 19:02:00 -1134",
        "2026-03-01 19:02:00 +1000.5",
        "2026-03-01 19:02:00 Zebra",
        "2026-03-01 19:02:00-12345",
        "2026-03-01T18:01:60Z",
        "2026-03-01T18:02:00.0000000009999Z",
        "2026-02-30 10:00:00 2026-03-01T18:02:00Z",
        "2026-03-01\302\24019:02:00",
        "2026-03-01 7:02:00 PM",
        "2026-03-01 06:02:00\342\200\257PM UTC",
        "1772388120",
        "\357\273\2771772388120\r\n",
        " \"1772388120.0\",x",
        "1772388120000 x",
        "1772388120000000 x",
        "1772388120000000000 x",
    };
    for (int i = 0; i < COUNT_OF(lines); i++) {
        struct replay replay = start_in(BERLIN, NULL);
        assert_due(&replay, "2026-03-01T18:01:59.999999999Z", 0);
        assert_due(&replay, lines[i], 1);
    }
}

TEST(what_only_resembles_a_time_is_none)
{
    const char *cases[][2] = {
        {NULL, "475123 10:15:02 read"},
        {NULL, "081109 203615 INFO"},
        {NULL, "20260301180147 x"},
        {NULL, "1772388107abc"},
        {NULL, "x 1772388107"},
        {NULL, "2026-03-01"},
        {NULL, "01-03-26 18:01:47"},
        {NULL, "12026-03-01 18:01:47"},
        {NULL, "2026-02-29 18:01:47"},
        {NULL, "0000-00-00 00:00:00"},
        {"%T", "110:15:02"},
        {"%T", "10:15:78"},
        {"%T", "25:15:02"},
        {"%s", "99999999999999999999"},
        {"%T %z", "10:15:02 +1"},
        {"%T %z", "10:15:02 +0160"},
        {"%Y %j", "2026 366"},
        {"%b %d", "Apr 31"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct replay replay = start_in("UTC0", cases[i][0]);
        assert_due(&replay, cases[i][1], 0);
        if (replay.started)
            fail_msg("%s has a time", cases[i][1]);
    }
}

TEST(a_leading_number_and_a_date_are_told_apart)
{
    LOG(NULL, {"1000000001,2026-03-01T18:01:47Z", 0}, {"1000000900,2026-03-01T18:01:48Z", 1},
        {"4294967296 bytes were asked for", 1});
    LOG(NULL, {"1772388107.5 until 2030-01-01T00:00:00Z", 0},
        {"1772388109 until 2031-01-01T00:00:00Z", 1.5});
}

TEST(a_word_after_a_time_is_not_taken_for_am_or_pm)
{
    LOG(NULL, {"2026-03-01 11:00:00 PM: suspend", 0}, {"2026-03-01 12:00:00 AMQP", HOUR},
        {"2026-03-01 13:00:00 AM", 2 * HOUR});
}

TEST(a_comma_in_the_format_begins_no_fraction)
{
    LOG("%T,", {"18:15:46,974,44", 0}, {"18:15:47,1,9", 1}, {"18:15:47.5,1,9", 1.5});
}

TEST(an_earlier_line_does_not_move_those_after_it)
{
    LOG(NULL, {"2026-03-01 10:00:05.5", 0}, {"2026-03-01 10:00:05.25", 0},
        {"1999-01-01 10:00:00", 0}, {"2026-03-01 10:00:06", 0.5});
}

TEST(times_with_no_date_go_on_across_midnight)
{
    LOG("%T", {"23:59:58", 0}, {"23:59:57", 0}, {"00:00:01", 3}, {"23:59:59", 3}, {"00:00:02", 4},
        {"17:00:00", 17 * HOUR + 2}, {"15:00:00", 17 * HOUR + 2}, {"09:00:00", 33 * HOUR + 2});
    LOG("%T%z", {"23:59:59+01", 0}, {"23:00:00Z", 1}, {"00:00:01+01", 2});
    LOG("%a %R", {"Fri 23:00", 0}, {"Monday 01:00", 50 * HOUR});
    LOG("%I:%M", {"12:59", 0}, {"1:00", 60});
    LOG("%M:%S", {"59:59", 0}, {"00:01", 2});
}

TEST(times_with_no_year_go_on_across_new_year)
{
    LOG("%b %d %T", {"Dec 31 23:59:58", 0}, {"Jan  1 00:00:01", 3}, {"Dec 31 23:59:59", 3},
        {"Jan  1 00:00:02", 4}, {"Aug  1 00:00:02", 212 * DAY + 4},
        {"Jan  1 00:00:02", 365 * DAY + 4});
    LOG("%j %T", {"365 23:59:59", 0}, {"001 00:00:00", 1});
    LOG("%j %T", {"365 23:59:59", 0}, {"366 00:00:00", 1}, {"001 00:00:00", DAY + 1});
}

TEST(a_year_that_is_not_given_has_a_leap_day_if_a_line_falls_on_it)
{
    LOG("%b %d %T", {"Feb 28 23:59:59", 0}, {"Mar  1 00:00:00", 1}, {"Feb 28 23:59:59", 1},
        {"Mar  1 00:00:01", 2});
    LOG("%b %d %T", {"Feb 28 23:59:59", 0}, {"Feb 29 00:00:00", 1}, {"Mar  1 00:00:00", DAY + 1},
        {"Feb 29 23:59:59", DAY + 1});
}

TEST(a_time_with_no_zone_follows_the_local_clocks_changes)
{
    LOG_IN(BERLIN, NULL, {"2026-03-29 01:59:59", 0}, {"2026-03-29 03:00:00", 1});
    LOG_IN(BERLIN, "%F %T", {"2026-10-25 02:00:00", 0}, {"2026-10-25 02:59:59", HOUR - 1},
           {"2026-10-25 02:59:50", HOUR - 1}, {"2026-10-25 02:00:00", HOUR},
           {"2026-10-25 02:59:58", HOUR}, {"2026-10-25 02:40:00", HOUR + 2400},
           {"2026-10-25 03:00:00", 2 * HOUR});
    LOG(NULL, {"2026-03-29 01:59:59", 0}, {"2026-03-29 03:00:00", HOUR + 1});
}

TEST(the_local_zone_does_not_touch_a_time_that_has_its_own_or_no_year)
{
    LOG_IN(BERLIN, "%s", {"1792889999", 0}, {"1792890000", 1}, {"1792893600", HOUR + 1});
    LOG_IN(BERLIN, NULL, {"2026-03-29T01:59:59Z", 0}, {"2026-03-29T03:00:00Z", HOUR + 1});
    LOG_IN(BERLIN, "%b %d", {"Mar 1", 0}, {"May 1", 61 * DAY});
}

TEST(a_time_beyond_reach_is_refused_and_moves_nothing)
{
    struct replay replay = start_in("UTC0", NULL);
    assert_due(&replay, "2026-03-01 10:00:00", 0);
    assert_false(replay_advance(&replay, "9999-12-31 23:59:59", 19));
    assert_due(&replay, "2126-03-01 10:00:00", DELAYQ_SEC(86400) * 36524);
}

TEST(what_strftime_writes_is_read_back)
{
    const struct {
        const char *written;
        const char *format;
        uint32_t longest_step;
    } kinds[] = {
        {"%FT%T%z", NULL, 1 << 22},
        {"%F %T", NULL, 1800},
        {"%s", NULL, 1 << 22},
        {"[%d/%b/%Y:%T %z]", "[%d/%b/%Y:%T %z]", 1 << 22},
        {"%D %r %z", "%D %r %z", 1 << 20},
        {"%b %e %T %z", "%b %d %T %z", 80000},
        {"%T %z", "%T %z", 60000},
    };
    /* By name, it draws a warning for a format that is no literal. */
    size_t (*write_time)(char *, size_t, const char *, const struct tm *) = strftime;
    uint64_t seed = 1;
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        struct replay replay = start_in(BERLIN, kinds[i].format);
        const time_t first = 1824000000; /* October 2027: clocks go back, then a leap year comes. */
        time_t now = first;
        for (int n = 0; n < 1500 && now < INT32_MAX - (1 << 22); n++) {
            char line[64];
            write_time(line, sizeof(line), kinds[i].written, localtime_r(&now, &(struct tm){0}));
            assert_due(&replay, line, DELAYQ_SEC(now - first));
            now += random_below(&seed, kinds[i].longest_step);
        }
    }
}

/* A search that went through each run from each of its bytes would take hours. */
TEST(a_time_is_found_after_a_mebibyte_of_anything)
{
    static char line[(1 << 20) + 64];
    const char *formats[] = {NULL, " %F %T", "%s %FT", "%Z %F %T"};
    const char fillers[] = {' ', '1', 'Q', '\0'};
    for (int i = 0; i < COUNT_OF(formats); i++) {
        for (int j = 0; j < COUNT_OF(fillers); j++) {
            struct replay replay = start_in("UTC0", formats[i]);
            memset(line, fillers[j], 1 << 20);
            char *end = stpcpy(line + (1 << 20), "; 5 2026-03-01T UTC 2026-03-01 10:00:00");
            assert_true(replay_advance(&replay, line, (size_t)(end - line)));
            assert_true(replay.started);
        }
    }
}

TEST(a_bad_format_names_its_cause)
{
    char longest[FORMAT_LIMIT + 2] = "";
    const char *cases[][2] = {
        {"", "no time"},       {"app.log", "no time"}, {"%Y", "no time"},
        {"%d %T", "no month"}, {"%T.%f", "fraction"},  {"%T,%3N", "fraction"},
        {"%Q", "conversion"},  {"%T%", "conversion"},  {longest, "longer"},
    };
    struct format format;
    for (int i = 0; i < FORMAT_LIMIT; i++)
        longest[i] = "%c"[i % 2];
    assert_null(format_compile(&format, longest));
    longest[FORMAT_LIMIT] = 'x';
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *error = format_compile(&format, cases[i][0]);
        assert_non_null(error);
        assert_non_null(strstr(error, cases[i][1]));
    }
}
