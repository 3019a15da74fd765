/* The timing wheel, which has no lock, and reads the clock only once a turn. */
#include "threads.h"
#include "wheel.h"

#define TIMER struct wheel_timer
#include "connections.h"

static struct wheel wheel;
static int64_t origin;
static int64_t now;

static void on_timer(struct wheel_timer *timer)
{
    use(connection_of(timer));
    on_fired((int)(connection_of(timer) - connections));
}

static void open_timers(int timers, int threads)
{
    (void)threads;
    open_connections(timers);
    origin = monotonic_now();
}

static void start(int timer, int64_t delay)
{
    use(&connections[timer]);
    wheel_start(&wheel, timer_of(timer), now + delay);
}

static void stop(int timer)
{
    use(&connections[timer]);
    wheel_stop(timer_of(timer));
}

static void turn(void)
{
    now = monotonic_now() - origin;
    wheel_advance(&wheel, now, on_timer);
}

const struct peer with_wheel = {open_timers, start, start, stop, turn};
