/* Puts a thread to sleep so that it resumes on time, and signals it. */
#include "../platform.h"

#include "sleep.h"

#include "descriptor.h"

#include <poll.h>
#include <sys/prctl.h>

#define DEFAULT_TIMER_SLACK DELAYQ_US(50)
/* How often a thread that could get no timerfd looks whether its clock has jumped. */
#define JUMP_CHECK DELAYQ_SEC(1)

struct sleep {
    struct sleeper *sleeper;
    void (*on_cancel)(void *);
    void *arg;
    struct pollfd timer;          /* Its descriptor is -1 if the sleep needs none. */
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

static int open_timer(clockid_t clock, int64_t time)
{
    int fd = dq_timerfd_open(clock);
    if (fd >= 0 && dq_timerfd_set(fd, time) == 0)
        return fd;
    dq_timerfd_close(fd);
    return -1;
}

/*
 * A condition variable does not see the boot clock or the wall clock jump, and the kernel may end
 * its wait as late as the thread's timer slack allows. So it is aimed that much early, and a
 * timerfd takes its place where that is not enough.
 */
static enum sleep_kind plan(struct sleep *sleep)
{
    const struct sleeper *sleeper = sleep->sleeper;
    bool has_alarm = sleeper->alarm != DELAYQ_NEVER;
    bool can_jump = sleeper->clock != CLOCK_MONOTONIC;
    if (!has_alarm && sleeper->timeout_end == DELAYQ_NEVER)
        return ON_CONDITION;
    int64_t wake = has_alarm ? dq_sum(sleeper->alarm, -sleeper->spin) : DELAYQ_NEVER;
    int64_t left = time_left(sleeper->clock, wake);
    if (left <= 0)
        return BY_SPINNING;
    int64_t slack = dq_max(prctl(PR_GET_TIMERSLACK, 0L, 0L, 0L, 0L), 0);
    if (has_alarm && (can_jump || (slack > DEFAULT_TIMER_SLACK && left <= slack)))
        sleep->timer.fd = open_timer(sleeper->clock, wake);
    enum sleep_kind kind = sleep->timer.fd < 0 ? ON_CONDITION : ON_TIMERFD;
    int64_t now = dq_now(CLOCK_MONOTONIC);
    int64_t end = sleeper->timeout_end;
    if (has_alarm && kind == ON_CONDITION)
        end = dq_min(end, can_jump ? now + dq_min(left, JUMP_CHECK) : wake);
    if (end == DELAYQ_NEVER)
        return kind;
    if (end - now > slack)
        end -= slack;
    end = dq_min(end, END_OF_32_BIT_TIME);
    sleep->time = dq_timespec(kind == ON_CONDITION ? end : end - now);
    sleep->limit = &sleep->time;
    return kind;
}

/* Returns whether there has been no signal yet. Any that comes will fire the timerfd. */
static bool route_signal_to_timerfd(struct sleeper *sleeper, int timer_fd)
{
    pthread_mutex_lock(&sleeper->mutex);
    sleeper->timer_fd = timer_fd;
    bool signalled = sleeper->signalled;
    pthread_mutex_unlock(&sleeper->mutex);
    return !signalled;
}

static void end_sleep(const struct sleep *sleep)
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
    dq_timerfd_close(sleep->timer.fd);
    int64_t left = dq_min(time_left(sleeper->clock, sleeper->alarm),
                          time_left(CLOCK_MONOTONIC, sleeper->timeout_end));
    sleeper->overslept = -dq_min(left, 0);
}

static void end_cancelled_sleep(void *arg)
{
    const struct sleep *sleep = arg;
    end_sleep(sleep);
    sleep->on_cancel(sleep->arg);
}

/* The handler and the waits share a function, or AddressSanitizer misreads the unwound stack. */
void dq_sleep(struct sleeper *sleeper, void (*on_cancel)(void *), void *arg)
{
    struct sleep sleep = {
        .sleeper = sleeper, .on_cancel = on_cancel, .arg = arg, .timer = {-1, POLLIN, 0}};
    sleeper->kind = plan(&sleep);
    pthread_cleanup_push(end_cancelled_sleep, &sleep);
    if (sleeper->kind == BY_SPINNING) {
        while (should_spin(sleeper)) {
            pthread_testcancel();
            dq_relax();
        }
    } else if (sleeper->kind == ON_TIMERFD) {
        if (route_signal_to_timerfd(sleeper, sleep.timer.fd))
            ppoll(&sleep.timer, 1, sleep.limit, NULL);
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
