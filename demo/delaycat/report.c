/* Writes the --stats report to standard error. */
#include "report.h"

#include <delayq.h>
#include <inttypes.h>
#include <stdio.h>

static const struct {
    const char *label;
    int64_t below;
} buckets[] = {
    {"early", 0},
    {"< 10 us", DELAYQ_US(10)},
    {"< 100 us", DELAYQ_US(100)},
    {"< 1 ms", DELAYQ_MS(1)},
    {"< 10 ms", DELAYQ_MS(10)},
    {">= 10 ms", DELAYQ_NEVER},
};

static double percentile_us(const struct lateness *lateness, uint64_t percent)
{
    return (double)lateness_percentile(lateness, percent) / 1e3;
}

static void draw_histogram(const struct lateness *lateness)
{
    static const char bar[] = " ########################################";
    uint64_t drawn = 0;
    for (size_t i = 0; i < sizeof(buckets) / sizeof(*buckets); i++) {
        uint64_t count = lateness_count_below(lateness, buckets[i].below) - drawn;
        uint64_t width = count > 0 ? 2 + (count * (sizeof(bar) - 2) - 1) / lateness->lines : 0;
        fprintf(stderr, "  %8s %8" PRIu64 "%.*s\n", buckets[i].label, count, (int)width, bar);
        drawn += count;
    }
}

void report(const char *backend, uint64_t wakeups, uint64_t rearms, const struct lateness *lateness)
{
    fprintf(stderr, "backend   %s\nlines     %" PRIu64 "\n", backend, lateness->lines);
    fprintf(stderr, "wake-ups  %" PRIu64 "\nre-arms   %" PRIu64 "\n", wakeups, rearms);
    if (lateness->lines == 0)
        return;
    fprintf(stderr, "lateness  p50 %.1f us, p99 %.1f us, max %.1f us\n",
            percentile_us(lateness, 50), percentile_us(lateness, 99), percentile_us(lateness, 100));
    draw_histogram(lateness);
}
