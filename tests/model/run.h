/* The state of one run, and its steps. A step makes a call, checks it, and updates the list. */
#ifndef TESTS_RUN_H
#define TESTS_RUN_H

#include "choices.h"

#define TEXT_OF(number) #number
#define EXPECT_ON(line, condition) expect(condition, __FILE__ ":" TEXT_OF(line) ": " #condition)
#define EXPECT(condition) EXPECT_ON(__LINE__, condition)

extern struct run {
    const char *failure;
    delayq *queue;
    struct delayq_options options;
    int64_t manual_now;
    int64_t latest_time; /* The wall clock may have been set back since. */
    bool closed;
    int depth; /* Of delayq_lock, and of walks. */
    bool walking;
    int dispatching;         /* How deep. */
    bool readiness_is_stale; /* By a read, or a step back, that no consumer has answered. */
    int walks;
    int budget; /* How many more items the workloads may handle. */
    struct delayq_stats stats;
    /* By bucket: each delivery's true lateness, and the least that may be counted for it. */
    uint64_t lateness[DELAYQ_LATENESS_BUCKETS];
    uint64_t least_lateness[DELAYQ_LATENESS_BUCKETS];
} run;

static inline void expect(bool holds, const char *failure)
{
    if (!holds && !run.failure)
        run.failure = failure;
}

static inline bool has_flag(uint32_t flag)
{
    return run.options.flags & flag;
}

static inline bool may_block(void)
{
    return run.depth == 0 && !has_flag(DELAYQ_SINGLE_THREAD);
}

/* time.c */
int64_t now(void);
int64_t after(int64_t delay);
void let_pass(int64_t span);
void pass_time(void);
void read_descriptor(void);
void check_timer(void);

/* changes.c. offer_after returns NULL if it added nothing. */
struct record *offer_after(int64_t delay);
void move_to_after(struct record *record, int64_t delay, bool only_earlier);
void take_out(struct record *record);
void end_hold(struct record *record);
void offer(void);
void reschedule(void);
void hasten(void);
void repeat(void);
void remove_one(void);
void cancel(void);
void done(void);

/* consumers.c. consume_up_to returns how many it got, and its callbacks change nothing. */
bool is_finished(void);
int consume_up_to(int max);
void consume(void);
void dispatch(void);
void flush(void);

/* views.c */
void note_delivery(int64_t deadline);
void look(void);
void check_statistics(void);
void walk(void);
void clear(void);
void check_everything(void);

/* workloads.c */
void workload(void);

#endif
