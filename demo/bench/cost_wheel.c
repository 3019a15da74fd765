/* The cost workloads on a timing wheel, whose time starts PAST ago. */
#include "cost.h"
#include "wheel.h"

#define TIMER struct wheel_timer
#include "connections.h"

static struct wheel *wheel;
static int fired;

static void on_timer(struct wheel_timer *timer)
{
    use(connection_of(timer));
    fired++;
}

static inline void start(int item, int64_t deadline)
{
    wheel_start(wheel, timer_of(item), PAST + deadline);
}

static inline void stop(int item)
{
    wheel_stop(timer_of(item));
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
    open_connections(cell->size);
    double cost = time_cell(cell);
    free(connections);
    free(wheel);
    return cost;
}
