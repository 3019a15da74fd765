/* Puts a thread to sleep so that it resumes on time, and signals it. */

/*
 * No exception passes through here. Without this macro, glibc's cleanup handlers need no unwinder
 * of the program's, so a take can be cancelled under libc++ or -static-libgcc.
 */
#undef __EXCEPTIONS
#include "../platform.h"

#include "sleep.h"

#include "descriptor.h"
#include "own_fd.h"
#include "timer_slack.h"

#include <poll.h>

/* How often a thread that could get no timerfd looks whether its clock has jumped. */
#define JUMP_CHECK DELAYQ_SEC(1)
/* A kernel whose calls have 32 bits of seconds refuses a time that is decades away. */
#define LONGEST_SLEEP (365 * DELAYQ_SEC(86400))

struct sleep {
    struct sleeper *sleeper;
    void (*on_cancel)(void *);
    void *arg;
    struct timer_slack slack;
    const struct timespec *limit; /* NULL, or `time`. */
    struct timespec time;         /* From now for the timerfd, else on CLOCK_MONOTONIC. */
};

/* None of these allocates, or fails where the queue's own mutex did not, in glibc or musl. */
void dq_sleeper_init(struct sleeper *sleeper, bool inherits_priority)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    /*
     * From Linux 6.17 a process's private futexes share as few as 16 hash chains, where thousands
     * of sleepers would slow every mutex in the process. Shared ones are kept apart.
     */
    pthread_condattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_cond_init(&sleeper->cond, &attributes);
    pthread_condattr_destroy(&attributes);
    dq_mutex_init(&sleeper->mutex, inherits_priority);
    sleeper->timer_fd = -1;
}

static int64_t time_left(clockid_t clock, int64_t time)
{
    return time == DELAYQ_NEVER ? time : dq_sum(time, -dq_now(clock));
}

static bool should_spin(const struct sleeper *sleeper)
{
    if (atomic_load(&sleeper->ended) || dq_has_timed_out(sleeper->timeout_end))
        return false;
    int64_t left = time_left(sleeper->clock, sleeper->alarm);
    return left > 0 && left <= sleeper->spin;
}

/* From then on, a signal fires the timerfd. Returns false if there is none to be had. */
static bool start_timerfd(struct sleeper *sleeper, int64_t time)
{
    int fd = dq_timerfd_open(sleeper->clock);
    if (fd < 0 || dq_timerfd_set(fd, time) < 0) {
        dq_close_fd(fd);
        return false;
    }
    pthread_mutex_lock(&sleeper->mutex);
    sleeper->timer_fd = fd;
    pthread_mutex_unlock(&sleeper->mutex);
    return true;
}

/* The kernel may end a wait as late as the timer slack allows, so it is aimed that much early. */
static void set_limit(struct sleep *sleep, int64_t end, bool is_relative)
{
    if (end == DELAYQ_NEVER)
        return;
    sleep->slack = dq_lower_timer_slack();
    int64_t now = dq_now(CLOCK_MONOTONIC);
    int64_t span = dq_min(end - now, LONGEST_SLEEP);
    if (span > sleep->slack.current)
        span -= sleep->slack.current;
    sleep->time = dq_timespec(is_relative ? span : now + span);
    sleep->limit = &sleep->time;
}

static enum sleep_kind plan(struct sleep *sleep)
{
    struct sleeper *sleeper = sleep->sleeper;
    int64_t end = sleeper->timeout_end;
    if (sleeper->alarm != DELAYQ_NEVER) {
        int64_t wake = dq_sum(sleeper->alarm, -sleeper->spin);
        /* Read first, so that a stall between the two readings makes the wait early, not late. */
        int64_t start = sleeper->clock != CLOCK_MONOTONIC ? dq_now(CLOCK_MONOTONIC) : 0;
        int64_t left = time_left(sleeper->clock, wake);
        if (left <= 0)
            return BY_SPINNING;
        if (sleeper->follows_jumps && start_timerfd(sleeper, wake)) {
            set_limit(sleep, end, true);
            return ON_TIMERFD;
        }
        if (sleeper->follows_jumps)
            left = dq_min(left, JUMP_CHECK);
        if (sleeper->clock != CLOCK_MONOTONIC)
            wake = dq_sum(start, left);
        end = dq_min(end, wake);
    }
    set_limit(sleep, end, false);
    return ON_CONDITION;
}

static void end_sleep(struct sleep *sleep)
{
    struct sleeper *sleeper = sleep->sleeper;
    if (sleeper->kind != ON_CONDITION) /* That wait leaves it locked. */
        pthread_mutex_lock(&sleeper->mutex);
    bool has_waker = atomic_exchange(&sleeper->ended, true);
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    while (has_waker && !sleeper->signalled)
        pthread_cond_wait(&sleeper->cond, &sleeper->mutex);
    pthread_setcancelstate(cancel_state, &cancel_state);
    pthread_mutex_unlock(&sleeper->mutex);
    pthread_mutex_destroy(&sleeper->mutex);
    pthread_cond_destroy(&sleeper->cond);
    dq_close_fd(sleeper->timer_fd);
    dq_restore_timer_slack(&sleep->slack);
    int64_t left = dq_min(time_left(sleeper->clock, sleeper->alarm),
                          time_left(CLOCK_MONOTONIC, sleeper->timeout_end));
    sleeper->overslept = -dq_min(left, 0);
}

static void end_cancelled_sleep(void *arg)
{
    struct sleep *sleep = arg;
    end_sleep(sleep);
    sleep->on_cancel(sleep->arg);
}

/* The handler and the waits share a function, or AddressSanitizer misreads the unwound stack. */
void dq_sleep(struct sleeper *sleeper, void (*on_cancel)(void *), void *arg)
{
    struct sleep sleep = {.sleeper = sleeper, .on_cancel = on_cancel, .arg = arg};
    sleeper->kind = plan(&sleep);
    struct pollfd timer = {.fd = sleeper->timer_fd, .events = POLLIN};
    pthread_cleanup_push(end_cancelled_sleep, &sleep);
    if (sleeper->kind == BY_SPINNING) {
        while (should_spin(sleeper)) {
            pthread_testcancel();
            dq_relax();
        }
    } else if (sleeper->kind == ON_TIMERFD) {
        if (!atomic_load(&sleeper->ended)) /* Else the signal may have missed the timerfd. */
            ppoll(&timer, 1, sleep.limit, NULL);
    } else {
        pthread_mutex_lock(&sleeper->mutex);
        if (!sleeper->signalled && sleep.limit)
            pthread_cond_timedwait(&sleeper->cond, &sleeper->mutex, sleep.limit);
        else if (!sleeper->signalled)
            pthread_cond_wait(&sleeper->cond, &sleeper->mutex);
    }
    pthread_cleanup_pop(0);
    end_sleep(&sleep);
}

void dq_signal_later(struct sleeper **list, struct sleeper *sleeper)
{
    if (atomic_exchange(&sleeper->ended, true))
        return;
    sleeper->next = *list;
    *list = sleeper;
}

void dq_signal_all(struct sleeper *list)
{
    for (struct sleeper *sleeper = list, *next; sleeper; sleeper = next) {
        next = sleeper->next;
        pthread_mutex_lock(&sleeper->mutex);
        sleeper->signalled = true;
        if (sleeper->timer_fd >= 0)
            dq_timerfd_set(sleeper->timer_fd, AT_ONCE);
        pthread_cond_signal(&sleeper->cond);
        pthread_mutex_unlock(&sleeper->mutex);
    }
}
