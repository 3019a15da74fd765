/* delaycat's reading of one line. */
#include "support/check.h"

#include "delaycat/parse.h"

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
        snprintf(line, sizeof(line), "%" PRIu32 ".%09" PRIu32 " x", seconds, fraction);
        assert_parses(line, DELAYQ_SEC(seconds) + fraction, "x");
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
        {"-1 x", "negative"},       {"106752d x", "292"},     {"1e99999 x", "292"},
        {"\377\3761", "UTF-16"},    {"\376\377", "UTF-16"},   {"1\302\240x", "no-break"},
        {"\033[1m1 x", "colour"},   {"5 min x", "ambiguous"}, {"2 Hours x", "ambiguous"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct parsed parsed = parse(cases[i][0]);
        assert_null(parsed.text);
        assert_non_null(strstr(parsed.error, cases[i][1]));
    }
}
