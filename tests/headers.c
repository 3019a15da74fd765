/* Compiled as C99 and as C++17. It also pins the constants, which abidiff cannot see. */
#include <delayq.h>
#include <delayq/loop.h>
#include <delayq/timer.h>

static int wrong;
#define SAME(a, b) (wrong += (a) != (b))
#include "support/units.h"

#define PIN(name, value) typedef char name##_is_unchanged[(name) == (value) ? 1 : -1]

PIN(DELAYQ_NEVER, INT64_MAX);
PIN(DELAYQ_CLOCK_MONOTONIC, 0);
PIN(DELAYQ_CLOCK_BOOTTIME, 1);
PIN(DELAYQ_CLOCK_REALTIME, 2);
PIN(DELAYQ_CLOCK_MANUAL, 3);
PIN(DELAYQ_SINGLE_THREAD, 1);
PIN(DELAYQ_LAZY_REARM, 2);
PIN(DELAYQ_HOLD, 4);
PIN(DELAYQ_PRIO_INHERIT, 8);
PIN(DELAYQ_PENDING, 0);
PIN(DELAYQ_HELD, 1);
PIN(DELAYQ_HELD_AGAIN, 2);
PIN(DELAYQ_HELD_CANCELLED, 3);
PIN(DELAYQ_LATENESS_BUCKETS, 16);

/* Each of these must compile with no warning. */
inline int64_t in_an_inline_function(int *count)
{
    return DELAYQ_MS((*count)++);
}

static int compared_with_unsigned(uint64_t elapsed, unsigned small, uint64_t large)
{
    return elapsed < DELAYQ_MS(1) && elapsed < DELAYQ_MS(small) && elapsed < DELAYQ_MS(large);
}

static uint64_t stored_as_unsigned(uint64_t count)
{
    return DELAYQ_MS(count);
}

/* Linking this shows that both headers give C linkage. */
int main(void)
{
    int64_t timeout = DELAYQ_SEC(1) + DELAYQ_MS(1) + DELAYQ_US(1);
    check_products_that_fit();
    check_products_that_saturate();
    check_use_of_the_argument();
    SAME(compared_with_unsigned(999999, 1, UINT64_MAX), 1);
    SAME(stored_as_unsigned(2), 2000000U);
    return wrong || delayq_now(NULL) != -EINVAL || delayq_loop_step(NULL, timeout) != -EINVAL;
}
