/* What scheduler.c, which chooses the thread to run, shares with pthreads.c, which blocks it. */
#ifndef TESTS_THREAD_H
#define TESTS_THREAD_H

#include "coroutine.h"
#include "queue/queue.h"
#include "scheduler.h"

#include <pthread.h>

#define OUTSIDE MOST_THREADS

enum state {
    RUNNING,
    LOCKING,
    ON_MUTEX,
    WAITING,
    POLLING,
    SPINNING,
    SLEEPING,
    JOINING,
    ON_LEVEL,
    ON_EDGE,
    ENDED
};

struct thread {
    enum state state;
    int64_t until;
    int64_t not_before; /* It is frozen, or on its way to a processor, until then. */
    int64_t timer_slack;
    const pthread_mutex_t *wanted; /* While LOCKING, ON_MUTEX or WAITING. */
    const pthread_cond_t *cond;
    int ticket;       /* Its place among those that are ON_MUTEX. */
    int mutexes_held; /* But for the lock's gates. */
    int gates_held;
    uint32_t passed_by; /* A bit for each thread that got the queue while this one slept on it. */
    clockid_t timer_clock; /* Of the timerfd that it is POLLING. */
    int64_t timer_expiry;
    bool woken;
    bool cancelled;
    int joins; /* The thread that it waits for, when JOINING. */
    int cancel_state;
    bool has_acted; /* Since it was last chosen. If not, a second choice would add nothing. */
    bool is_waiter; /* It has a condition variable. */
    bool just_read_clock;
    bool missed_signal; /* One came while it ran, so a spinner's flag may be worth another look. */
    bool was_refused;
    __pthread_unwind_buf_t *cleanups[4];
    int cleanup_count;
};

extern struct run {
    const struct schedule *schedule;
    bool is_on;
    int current;
    int queue_holder;
    int signallers; /* How many threads is_signalling holds for. */
    int points;
    int tickets;
    bool gave_up; /* A timed wait for a mutex has run out. */
    bool unobserved;
    const char *failure;
} run;
extern struct thread threads[MOST_THREADS + 1];

static inline struct thread *self(void)
{
    return &threads[run.current];
}

static inline bool is_scheduled(void)
{
    return run.current != OUTSIDE && !run.unobserved;
}

static inline bool is_queues(const pthread_mutex_t *mutex)
{
    return mutex == &run.schedule->queue->lock.mutex;
}

/* The rest are waiters' own, and live on their stacks. */
static inline bool is_gate(const pthread_mutex_t *mutex)
{
    return coroutine_of(mutex) < 0 && !is_queues(mutex);
}

/* A mutex keeps its holder's number, plus one, where glibc would keep the thread's id. */
static inline int holder_of(const pthread_mutex_t *mutex)
{
    return mutex->__data.__owner - 1;
}

/* Whether it has unlocked the queue, and is about to signal another thread. */
static inline bool is_signalling(const struct thread *thread)
{
    if (thread->state != LOCKING || thread->mutexes_held > 0)
        return false;
    int waiter = coroutine_of(thread->wanted);
    return waiter >= 0 && &threads[waiter] != thread;
}

/* A point of choice. Returns when this thread can leave `state`, and has been chosen. */
void block(enum state state, int64_t until);
_Noreturn void end_thread(void);

/* For the virtual kernel: a timerfd that a waiter makes is its own. */
bool create_own_timer(clockid_t clock, int *fd);
bool set_own_timer(int fd, int64_t expiry);

#endif
