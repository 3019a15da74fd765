/* delaycat's reading of one line. */
#include "support/check.h"

#include "delaycat/parse.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static struct parsed parse(const char *text)
{
    static char line[128];
    return parse_line(line, (size_t)snprintf(line, sizeof(line), "%s\n5 next", text) - 7);
}

static void assert_parses(const char *line, int64_t delay, const char *text)
{
    struct parsed parsed = parse(line);
    assert_non_null(parsed.text);
    assert_equal(parsed.delay, delay);
    assert_equal(parsed.length, strlen(text));
    assert_memory_equal(parsed.text, text, parsed.length);
}

static void assert_refused(const char *const *lines, int count, const char *cause)
{
    for (int i = 0; i < count; i++) {
        const char *error = parse(lines[i]).error;
        if (!error || !strstr(error, cause))
            fail_msg("%s: %s", lines[i], error ? error : "accepted");
    }
}

TEST(every_spelling_of_a_delay_is_the_same_deadline)
{
    const char *lines[] = {"0.01 x",
                           "10ms x",
                           "10MS x",
                           "10000uS x",
                           "10000000ns x",
                           ".01s x",
                           "+0.010 x",
                           "1e-2 x",
                           "1E1ms x",
                           "010.ms x",
                           " \t0.01\t x",
                           "0.01 x\r",
                           "\357\273\2770.01 x"};
    for (int i = 0; i < COUNT_OF(lines); i++)
        assert_parses(lines[i], DELAYQ_MS(10), "x");
    assert_parses("1.5m x", DELAYQ_SEC(90), "x");
    assert_parses("2H x", DELAYQ_SEC(7200), "x");
    assert_parses("106751d x", DELAYQ_SEC(86400) * 106751, "x");
}

TEST(decimal_seconds_are_exact_to_the_nanosecond)
{
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        uint32_t seconds = random_below(&seed, UINT32_C(1) << i % 32);
        uint32_t fraction = random_below(&seed, 1000000000);
        char line[64];
        snprintf(line, sizeof(line), "%" PRIu32 ".%09" PRIu32 "s x", seconds, fraction);
        int64_t exact = DELAYQ_SEC(seconds) + fraction;
        /* On 32-bit ARM a long double is only a double. */
        int64_t allowed = LDBL_MANT_DIG < 64 ? exact >> 50 : 0;
        assert_in_range(parse(line).delay, exact - allowed, exact + allowed);
    }
}

TEST(text_is_kept_byte_for_byte)
{
    assert_parses("0 %s%n $(x) \\n\t# \xff\r. ", 0, "%s%n $(x) \\n\t# \xff\r. ");
    assert_parses("0s ms x", 0, "ms x");
    assert_parses("0 d", 0, "d");
    assert_parses("2 second item", DELAYQ_SEC(2), "second item");
    assert_parses("0", 0, "");
    assert_parses("0 \r", 0, "");
}

TEST(blank_lines_and_comments_are_passed_over)
{
    const char *lines[] = {"", "\r", " \t ", "# 1 x", "  #", "\357\273\277# title"};
    for (int i = 0; i < COUNT_OF(lines); i++) {
        assert_null(parse(lines[i]).text);
        assert_null(parse(lines[i]).error);
    }
}

TEST(a_bad_line_names_its_cause)
{
    const char *cases[][2] = {
        {"0,5 x", "comma"},         {"10 ms x", "ambiguous"}, {"10\tS\tx", "ambiguous"},
        {"delay text", "expected"}, {"nan x", "expected"},    {"-inf x", "expected"},
        {"0x10 x", "expected"},     {". x", "expected"},      {"\v", "expected"},
        {"10min x", "unit"},        {"1.2.3 x", "unit"},      {"1m30s x", "unit"},
        {"-1 x", "negative"},       {"106752d x", "292"},     {"1e99999s x", "292"},
        {"\377\3761", "UTF-16"},    {"\376\377", "UTF-16"},   {"1\302\240x", "no-break"},
        {"\033[1m1 x", "colour"},   {"5 min x", "ambiguous"}, {"2 Hours x", "ambiguous"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct parsed parsed = parse(cases[i][0]);
        assert_null(parsed.text);
        assert_non_null(strstr(parsed.error, cases[i][1]));
    }
}

TEST(a_date_or_time_of_day_is_called_one)
{
    const char *lines[] = {
        "2026-12-25 x",
        "2026-12-25T10:00:00Z x",
        "2026-12-25 10:00:00,123 x",
        "2026/12/25 x",
        "2026.12.25 x",
        "20261225T100000 x",
        "20261225100000 x",
        "12/25/2026 x",
        "25/12/26 x",
        "25.12.2026 x",
        "25-12-2026 x",
        "12-25-2026 x",
        "25-Dec-2026 x",
        "[25/Dec/2026:10:00:00] x",
        "Dec  5 10:00:00 x",
        "December 25, 2026",
        "Fri Dec 25 x",
        "Fri 25 Dec x",
        "Fri, 25 Dec x",
        "10:30",
        "9:05:59.5 x",
        "[23:59:59] x",
        "\"10:30\",x",
        "5pm x",
        "10.30AM x",
    };
    assert_refused(lines, COUNT_OF(lines), "date or time of day");
}

TEST(a_time_since_1970_is_refused_unless_it_has_a_unit)
{
    const char *lines[] = {"1798192800.25 GET /", "1798192800",      "804571201 x",
                           "1798192800250 x",     "1.7981928E+09 x", "1798192800250000000 x"};
    assert_refused(lines, COUNT_OF(lines), "since 1970");
    assert_parses("1798192800s x", DELAYQ_SEC(1798192800), "x");
    assert_parses("1798192800000ms x", DELAYQ_SEC(1798192800), "x");
}

TEST(a_date_or_time_of_day_that_starts_with_a_number_is_refused)
{
    const char *lines[] = {
        "20261225 x",       "19991231 x",     "25122026 x",    "12252026 x",   "20261225 103000 x",
        "20261225.1030 x",  "202612251030 x", "25 Dec 2026 x", "25 dec 26 x",  "25 Dec x",
        "5 December, 2026", "25. Dec. 2026",  "25th Dec x",    "1st May x",    "25\tDEC\t10:00 x",
        "2026 Dec 25 x",    "1999 dec 31 x",  "2026 12 25 x",  "25 12 2026 x", "12 25 2026 x",
        "25. 12. 2026 x",   "2026-Dec-25 x",  "5 pm x",        "11 AM",        "5.30 p.m. x",
        "530 pm x",         "5 am: x",        "5 o'clock x",   "1730 UTC x",
    };
    assert_refused(lines, COUNT_OF(lines), "date or time of day");
}

TEST(a_log_line_that_starts_with_a_process_or_a_day_is_refused)
{
    const char *lines[] = {
        "475123 10:15:02.000417 read(3, x",
        "812   10:15:02 read(3, x",
        "7     10:15:02.000417 read(3, x",
        "475123 1772388107.249713 read(3, x",
        "081109 203615 148 INFO x",
        "260301  8:01:47 [Note] x",
        "0301 18:01:47.123 x",
        "4711\t2026-03-01T18:01:47Z x",
        "4711 [2026-03-01 18:01:47] x",
        "4711 Mar  1 18:01:47 x",
        "4711 01 Mar 18:01:47.123 x",
        "475123 10:15:02\r",
    };
    assert_refused(lines, COUNT_OF(lines), "a process or a date, and then a time of day");
    assert_refused(lines, COUNT_OF(lines), "--replay");
    assert_parses("475123s 10:15:02 x", DELAYQ_SEC(475123), "10:15:02 x");
}

TEST(a_line_of_a_log_is_pointed_to_replay)
{
    const char *lines[] = {
        "2026-03-01 18:01:47,978 INFO x",
        "1772388107.25\tx",
        "1772388107,25,x",
        "(1772388107.249713) can0 x",
        "Mar  1 23:59:59 host x",
        "10.0.0.1 - - [01/Mar/2026:18:01:47 +0100] x",
        "{\"time\":\"2026-03-01T18:01:47.5Z\"}",
        "I0301 18:01:47.123456 x",
        "[pid 812] 10:15:02 x",
    };
    assert_refused(lines, COUNT_OF(lines), "--replay");
}

TEST(a_unit_apart_from_its_number_is_refused)
{
    const char *lines[] = {"2 weeks x",     "1 Month x",    "3 yrs x",   "1 millisecond x",
                           "5 min. x",      "5 hours, x",   "5 minutes", "10 ms\r",
                           "5 \316\274s x", "5 \302\265s x"};
    assert_refused(lines, COUNT_OF(lines), "ambiguous unit");
}

TEST(a_delay_in_two_units_is_refused)
{
    const char *lines[] = {"1h 30m tea", "1h 30m",          "1m 30.5s\r",  "1d\t2H x",
                           "1h 30min x", "1h 30 minutes x", "1h 30m15s x", "1s 500ms, x"};
    assert_refused(lines, COUNT_OF(lines), "two units");
}

TEST(text_that_only_resembles_a_date_or_a_unit_is_text)
{
    const char *cases[][2] = {
        {"1", "500 Internal error"},
        {"1s", "500 Internal error"},
        {"2s", "2.0 s  pour"},
        {"500ms", "0.5 s  boil"},
        {"1", "30m tea"},
        {"1h", "30 monkeys"},
        {"1s", "3d printer"},
        {"5", "amber"},
        {"5s", "pm x"},
        {"0", "am I late"},
        {"25s", "Dec 2026"},
        {"1", "may be late"},
        {"2", "Decode 5"},
        {"1.5", "Dec 25 10:00:00 x"},
        {"45", "Dec x"},
        {"20269999", "x"},
        {"31536000", "x"},
        {"20261225s", "x"},
        {"2026", "1 2"},
        {"2000", "15 x"},
        {"10", "12 20261"},
        {"1", "10:30 x"},
        {"1", "2026-12-25 x"},
        {"5", "10:15:02 x"},
        {"0    ", "10:15:02.000417 x"},
        {"120.5", "10:15:02 x"},
        {"120", "10:30 x"},
        {"120", "203615 x"},
        {"120", "1772388107 x"},
        {"1", "d: x"},
        {"1", "min.txt x"},
        {"2", "weekly report"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char line[64];
        snprintf(line, sizeof(line), "%s %s", cases[i][0], cases[i][1]);
        if (parse(line).error)
            fail_msg("%s: %s", line, parse(line).error);
        assert_parses(line, parse(cases[i][0]).delay, cases[i][1]);
    }
}
