/*
 * The steady-state workloads. Each peer defines TIMER, includes this, and defines the three
 * functions declared here, so that no indirect call blurs the ratios. Times are microseconds.
 */
#ifndef BENCH_STEADY_TURNS_H
#define BENCH_STEADY_TURNS_H

#include "../../tests/support/random.h"
#include "connections.h"
#include "steady.h"

#define TIMED_SPAN 1000000

static inline void start(int item, int timeout);
static inline void postpone(int item, int timeout);
/* Reads the clock, calls on_traffic, and then calls on_expiry for each item that is due. */
static void turn(void);

static struct progress {
    struct steady_cell cell;
    uint64_t seed;
    int64_t elapsed;
    int turn_length;
    int started;
    int64_t operations;
    uint64_t digest;
} progress;

static int mean_timeout(const struct steady_cell *cell)
{
    return cell->pattern == IDLE ? 2 * cell->size : cell->size;
}

/* Peers break ties differently, so this must not depend on the order of a turn's items. */
static inline uint64_t random_for(int item)
{
    uint64_t mixed = ((uint64_t)progress.elapsed << 32 | (uint32_t)item) * 0x9e3779b97f4a7c15U;
    return (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15U >> 32;
}

static inline int timeout_of(int item)
{
    int size = progress.cell.size;
    if (progress.cell.pattern == JITTERED)
        return size / 2 + (int)(random_for(item) * (uint32_t)size >> 32);
    return mean_timeout(&progress.cell);
}

/* Each microsecond brings a new item until there are enough, and then perhaps a postponement. */
static void on_traffic(void)
{
    int size = progress.cell.size;
    int left = progress.turn_length;
    for (; left > 0 && progress.started < size; left--, progress.started++)
        start(progress.started, timeout_of(progress.started));
    if (progress.cell.pattern != IDLE)
        return;
    progress.operations += left;
    for (; left > 0; left--) {
        int item = (int)random_below(&progress.seed, (uint32_t)size);
        use(&connections[item]);
        postpone(item, 2 * size);
    }
}

static inline void on_expiry(struct connection *connection)
{
    int item = (int)(connection - connections);
    use(connection);
    progress.operations++;
    progress.digest += random_for(item);
    start(item, timeout_of(item));
}

static void turn_for(int64_t span)
{
    for (int64_t end = progress.elapsed + span; progress.elapsed < end;) {
        progress.turn_length = 20 + (int)random_below(&progress.seed, 81);
        progress.elapsed += progress.turn_length;
        virtual_time += progress.turn_length;
        turn();
    }
}

static struct outcome time_turns(const struct steady_cell *cell)
{
    progress = (struct progress){.cell = *cell, .seed = 1};
    turn_for(INT64_C(2) * mean_timeout(cell));
    progress.operations = 0;
    int64_t begin = read_clock(CLOCK_THREAD_CPUTIME_ID);
    turn_for(TIMED_SPAN);
    int64_t spent = read_clock(CLOCK_THREAD_CPUTIME_ID) - begin;
    MUST(progress.digest != 0);
    return (struct outcome){(double)spent / (double)progress.operations, progress.digest};
}

#endif
