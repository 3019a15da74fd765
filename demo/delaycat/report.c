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

static double percentile_us(const struct list *sorted, uint64_t percent)
{
    uint64_t rank = (sorted->count * percent + 99) / 100;
    return (double)sorted->entries[rank - 1].key / 1e3;
}

static void draw_histogram(const struct list *sorted)
{
    static const char bar[] = " ########################################";
    size_t next = 0;
    for (size_t i = 0; i < sizeof(buckets) / sizeof(*buckets); i++) {
        uint64_t count = 0;
        for (; next < sorted->count && sorted->entries[next].key < buckets[i].below; next++)
            count++;
        uint64_t width = count > 0 ? 2 + (count * (sizeof(bar) - 2) - 1) / sorted->count : 0;
        fprintf(stderr, "  %8s %8" PRIu64 "%.*s\n", buckets[i].label, count, (int)width, bar);
    }
}

void report(const char *backend, uint64_t wakeups, uint64_t rearms, struct list *lateness)
{
    fprintf(stderr, "backend   %s\nlines     %zu\nwake-ups  %" PRIu64 "\nre-arms   %" PRIu64 "\n",
            backend, lateness->count, wakeups, rearms);
    if (lateness->count == 0)
        return;
    list_sort(lateness);
    fprintf(stderr, "lateness  p50 %.1f us, p99 %.1f us, max %.1f us\n",
            percentile_us(lateness, 50), percentile_us(lateness, 99), percentile_us(lateness, 100));
    draw_histogram(lateness);
}
