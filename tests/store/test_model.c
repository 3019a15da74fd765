/* Seeded random calls, compared with a sorted list. */
#include "model/model.h"
#include "support/check.h"

static void try_seeds(int count, uint8_t workloads)
{
    for (int seed = 0; seed < count * effort(); seed++) {
        uint8_t bytes[700] = {workloads};
        uint64_t state = (uint64_t)seed << 8 | workloads;
        for (size_t i = 1; i < sizeof(bytes); i++)
            bytes[i] = (uint8_t)random_below(&state, 256);
        const char *failure = run_against_model(bytes, sizeof(bytes));
        if (failure)
            fail_msg("seed %d: %s", seed, failure);
    }
}

/* The timer's rules show best on a small queue. */
TEST(random_calls_agree_with_a_sorted_list)
{
    try_seeds(1500, 0);
}

TEST(so_do_steady_states_and_churn)
{
    try_seeds(300, SMALL_WORKLOADS);
}

TEST(so_do_surges_of_thousands_and_the_trims_after_them)
{
    try_seeds(40, LARGE_WORKLOADS);
}
