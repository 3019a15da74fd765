/* The table of clocks, and what follows from it for sleeps and timers. */
#include "../platform.h"

#include "clock.h"

static const struct clock_kind kinds[] = {
    [DELAYQ_CLOCK_MONOTONIC] = {.id = CLOCK_MONOTONIC},
    [DELAYQ_CLOCK_BOOTTIME] = {.id = CLOCK_BOOTTIME},
    [DELAYQ_CLOCK_REALTIME] = {.id = CLOCK_REALTIME, .can_go_back = true},
    [DELAYQ_CLOCK_MANUAL] = {.id = CLOCK_MONOTONIC, .is_manual = true},
};

int dq_clock_init(struct clock *clock, uint32_t kind)
{
    if (kind >= sizeof(kinds) / sizeof(*kinds))
        return -EINVAL;
    *clock = (struct clock){.kind = kinds[kind]};
    return 0;
}

void dq_clock_advance(struct clock *clock, int64_t elapsed)
{
    clock->manual_time = dq_min(dq_sum(clock->manual_time, elapsed), END_OF_TIME);
}

/* The kernel cannot wait for a manual clock. Instead, each delayq_advance asks again. */
int64_t dq_clock_alarm(const struct clock *clock, int64_t time)
{
    if (!clock->kind.is_manual)
        return time;
    return time <= clock->manual_time ? AT_ONCE : DELAYQ_NEVER;
}
