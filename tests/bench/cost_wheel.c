/* The cost workloads on a timing wheel, whose time starts PAST ago. */
#include "cost.h"
#include "wheel.h"

static struct wheel *wheel;
static struct wheel_timer *timers;
static int fired;

static void on_timer(struct wheel_timer *timer)
{
    (void)timer;
    fired++;
}

static inline void start(int item, int64_t deadline)
{
    wheel_start(wheel, &timers[item], PAST + deadline);
}

static inline void stop(int item)
{
    wheel_stop(&timers[item]);
}

static int drain(void)
{
    fired = 0;
    wheel_advance(wheel, PAST, on_timer);
    wheel->tick = 0;
    return fired;
}

#define postpone start
#define pop stop
#include "workloads.h"

double run_wheel(const struct cell *cell)
{
    wheel = allocate(1, sizeof(*wheel));
    timers = allocate(cell->size, sizeof(*timers));
    double cost = time_cell(cell);
    free(timers);
    free(wheel);
    return cost;
}
