/* The cost workloads on libuv. */
#include "cost.h"

#include <uv.h>

#define TIMER uv_timer_t
#include "connections.h"

static uv_loop_t loop;
static int fired;

static void on_timer(uv_timer_t *timer)
{
    use(connection_of(timer));
    fired++;
}

/* libuv has no negative timeout, so its cached time is set back instead. */
static void set_time_back(void)
{
    uv_update_time(&loop);
    loop.time -= PAST / DELAYQ_MS(1);
}

static inline void start(int item, int64_t deadline)
{
    uv_timer_start(timer_of(item), on_timer, (uint64_t)(deadline + PAST) / DELAYQ_MS(1), 0);
}

static inline void stop(int item)
{
    uv_timer_stop(timer_of(item));
}

static int drain(void)
{
    fired = 0;
    uv_run(&loop, UV_RUN_NOWAIT);
    set_time_back();
    return fired;
}

#define postpone start
#define pop stop
#include "workloads.h"

double run_libuv(const struct cell *cell)
{
    MUST(uv_loop_init(&loop) == 0);
    open_connections(cell->size);
    for (int i = 0; i < cell->size; i++)
        uv_timer_init(&loop, timer_of(i));
    set_time_back();
    double cost = time_cell(cell);
    for (int i = 0; i < cell->size; i++)
        uv_close((uv_handle_t *)timer_of(i), NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    MUST(uv_loop_close(&loop) == 0);
    free(connections);
    return cost;
}
