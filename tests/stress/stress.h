/* The threads of the stress test, and the accounts that they keep of each item. */
#ifndef TESTS_STRESS_H
#define TESTS_STRESS_H

#include "support/loop.h"

#include <delayq/private.h>

/*
 * An item's data. Its plain fields belong to whoever has the item, so ThreadSanitizer reports a
 * hand-over that the queue has not ordered.
 */
struct job {
    delayq_id id;
    uint8_t departures;
    bool repeated;
    atomic_uint steps;     /* Odd while a consumer works on it. */
    atomic_bool disposing; /* Inside delayq_handle_. */
    atomic_bool cancelled; /* A delayq_cancel has said that no consumer has it. */
};

struct worker {
    const char *name;
    void *(*run)(void *worker);
    pthread_t thread;
    atomic_int items; /* That it took out for good. */
    bool ends_itself; /* The others run until `over` is set. */
};

extern struct stress {
    struct delayq_options options;
    delayq_loop *loop;
    struct job *jobs; /* NULL in a queue of timers, where each owned timer counts as a job. */
    int total;
    atomic_int claimed; /* Jobs that a producer has begun on. */
    atomic_int placed;
    atomic_uint delivered; /* Each of these is counted after the call that did it. */
    atomic_uint removed;
    _Atomic(struct job *) recent[256];
    atomic_bool over;
    atomic_int mistakes; /* Counted, as cmocka can only assert on its own thread. */
} stress;

/* The tests' own atomics are relaxed, or they would order accesses that the library does not. */
#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define STORE(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)
#define SWAP(variable, value) atomic_exchange_explicit(&(variable), value, memory_order_relaxed)
#define BUMP(variable) atomic_fetch_add_explicit(&(variable), 1, memory_order_relaxed)

#define expect(condition) ((condition) ? (void)0 : note_mistake(__FILE__, __LINE__))
void note_mistake(const char *file, int line);

static inline bool items_are_held(void)
{
    return stress.options.flags & DELAYQ_HOLD;
}

static inline bool is_in_handler(struct job *job)
{
    return LOAD(job->steps) % 2;
}

/* Pauses, and returns whether the run is still on. */
static inline bool carry_on(int64_t pause)
{
    sleep_for(pause);
    return !LOAD(stress.over);
}

/* The caller has got the item for good. */
void depart(const struct delayq_item *item, void *worker);
/* The same, for one that was pending. */
void depart_undelivered(const struct delayq_item *item, void *worker);
/* What every consumer does with a delivered item. */
void handle(const struct delayq_item *item, void *worker);
/* Starts a thread, and cancels it a moment later. */
void run_and_cancel(void *(*run)(void *), void *arg);

/* producers.c */
void *produce(void *worker);
void *cancel_putters(void *worker);
void *close_at_the_end(void *worker);

/* consumers.c */
void *take_for_ever(void *worker);
void *take_with_timeouts(void *worker);
void *cancel_takers(void *worker);
void *interrupt_takers(void *worker);
void *poll_level(void *worker);
void *poll_edge(void *worker);
void *dispatch_level(void *worker);
void *dispatch_edge(void *worker);
void *dispatch_by_timeout(void *worker);
void *poll_multishot(void *worker);
void *run_loop(void *worker);
void *step_brief_loops(void *worker);

/* meddlers.c */
void *move_and_remove(void *worker);
void *cancel_items(void *worker);
void *flush(void *worker);
void *look(void *worker);
void *keep_house(void *worker);

/* timers.c */
void open_shared_timers(void);
void *run_timers(void *worker);
void *cancel_runners(void *worker);
void *start_and_stop_shared_timers(void *worker);
void *own_timers(void *worker);
void *look_at_timers(void *worker);
void close_shared_timers(void);

/* exports.c: only the calls of a thread that has called this are counted. */
void count_this_threads_calls(void);
void assert_every_export_ran(void);

#endif
