/* The figures of delaycat --stats, against a sorted list of every sample. */
#include "support/check.h"

#include "delaycat/lateness.h"

#include <stdlib.h>

static int compare(const void *left, const void *right)
{
    return (*(const int64_t *)left > *(const int64_t *)right) -
           (*(const int64_t *)left < *(const int64_t *)right);
}

TEST(percentiles_are_good_to_four_digits_and_counts_are_exact)
{
    static struct lateness lateness;
    int64_t times[300] = {-1, 0, DELAYQ_MS(10) - 1, DELAYQ_MS(10), INT64_MAX - 1};
    uint64_t seed = 1;
    for (int i = 5; i < COUNT_OF(times); i++)
        times[i] = (int64_t)((uint64_t)random_below(&seed, UINT32_MAX) << 31 >> i % 63);
    for (int i = 0; i < COUNT_OF(times); i++)
        lateness_add(&lateness, times[i]);
    qsort(times, COUNT_OF(times), sizeof(*times), compare);

    for (unsigned percent = 1; percent <= 100; percent += 3) {
        int64_t exact = times[3 * percent - 1];
        int64_t error = lateness_percentile(&lateness, percent) - exact;
        assert_in_range(error, 0, percent == 100 ? 0 : 99 + exact / 1000);
    }
    const int64_t limits[] = {0, DELAYQ_US(10), DELAYQ_MS(1), DELAYQ_MS(10), DELAYQ_NEVER};
    uint64_t below = 0;
    for (int i = 0; i < COUNT_OF(limits); i++) {
        while (below < COUNT_OF(times) && times[below] < limits[i])
            below++;
        assert_equal(lateness_count_below(&lateness, limits[i]), below);
    }
}
