/* Seeded random calls, compared with a sorted list. */
#include "model/model.h"
#include "support/check.h"

TEST(random_calls_agree_with_a_sorted_list)
{
    for (int seed = 0; seed < 1500 * effort(); seed++) {
        uint8_t bytes[600];
        uint64_t state = (uint64_t)seed;
        /* Two seeds in three have no bursts, as the timer's rules show best on a small queue. */
        for (size_t i = 0; i < sizeof(bytes); i++)
            do
                bytes[i] = (uint8_t)random_below(&state, 256);
            while (seed % 3 != 0 && bytes[i] % 16 == 13 && i > 0);
        const char *failure = run_against_model(bytes, sizeof(bytes));
        if (failure)
            fail_msg("seed %d: %s", seed, failure);
    }
}
