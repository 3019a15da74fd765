/* What the benchmark's programs share. Each prints "name value" lines for the report. */
#ifndef BENCH_H
#define BENCH_H

#include <delayq/loop.h>
#include <delayq/timer.h>
#include <err.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof(*(array))))
#define MUST(condition) ((condition) ? (void)0 : errx(EXIT_FAILURE, "failed: %s", #condition))

/* The index of `name` in an array of names, or of structures that start with one. */
#define FIND(name, array) find_name(name, array, COUNT_OF(array), sizeof(*(array)))
int find_name(const char *name, const void *rows, int count, size_t row_size);
int number_in(const char *text);

static inline int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return DELAYQ_SEC(now.tv_sec) + now.tv_nsec;
}

static inline int64_t monotonic_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

static inline struct timespec timespec_of(int64_t time)
{
    return (struct timespec){time / DELAYQ_SEC(1), time % DELAYQ_SEC(1)};
}

void sleep_for(int64_t span);

/* Prints a "name value" line, in microseconds. */
void print_time(const char *name, int64_t time);

/* Ends the program with the status that the report shows as "n/a". */
_Noreturn void unavailable(const char *what);

/* These end the program if they fail. */
void *allocate(int count, size_t size);
delayq *new_queue(uint32_t flags);
delayq_loop *new_loop(delayq *queue, enum delayq_backend backend, delayq_item_fn *on_due);
void add_to_epoll(int epoll, int fd, void *data);
pthread_t start_thread(void *(*run)(void *), void *arg);
void allow_descriptors(int count);

/* Inline, so that a program which has no timers can run on a BASELINE that has none. */
static inline delayq *new_timers(void)
{
    delayq *queue;
    MUST(delayq_create_timers(&queue, NULL) == 0);
    return queue;
}

static inline void *run_timers(void *queue)
{
    MUST(delayq_run_timers(queue, NULL) == 0);
    return NULL;
}

/* The cores that the program began with. */
int count_cores(void);

/* Keeps this thread, and those that it starts, on one of those cores. */
void pin_to_core(int index);

/* glibc's mutex skips its atomic instructions in a process with one thread. */
void start_idle_thread(void);

/* Sorts `samples`. The 100th percentile is the greatest. */
int64_t percentile(int64_t *samples, int count, double percent);

static inline int64_t greater(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

void ignore_item(const struct delayq_item *item, void *arg);

#endif
