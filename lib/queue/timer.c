/* The timerfd, and when it needs a system call. */
#include "../platform.h"

#include "timer.h"

#include <pthread.h>
#include <sys/timerfd.h>
#include <unistd.h>

int dq_timerfd_open(clockid_t clock)
{
    int fd = timerfd_create(clock, TFD_NONBLOCK | TFD_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static int set_timerfd(int fd, int64_t time)
{
    struct itimerspec setting = {0};
    if (time != DELAYQ_NEVER)
        setting.it_value = dq_timespec(time);
    return timerfd_settime(fd, TFD_TIMER_ABSTIME, &setting, NULL) < 0 ? -errno : 0;
}

int dq_timerfd_set(int fd, int64_t time)
{
    int error = set_timerfd(fd, time);
    /* How glibc and musl say that the kernel's calls have only 32 bits for it. */
    return error == -EOVERFLOW || error == -ENOTSUP ? set_timerfd(fd, END_OF_32_BIT_TIME) : error;
}

void dq_timerfd_close(int fd)
{
    if (fd < 0)
        return;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    close(fd);
    pthread_setcancelstate(cancel_state, &cancel_state);
}

struct timer dq_timer(void)
{
    return (struct timer){.fd = -1, .armed = DELAYQ_NEVER};
}

int dq_timer_open(struct timer *timer, const struct clock *clock)
{
    if (!dq_timer_is_open(timer))
        timer->fd = dq_timerfd_open(clock->kind.id);
    return timer->fd;
}

static bool has_expired(const struct timer *timer, const struct clock *clock)
{
    return timer->armed <= dq_clock_passed(clock);
}

void dq_timer_acknowledge(struct timer *timer, const struct clock *clock)
{
    if (timer->armed <= dq_clock_may_have_passed(clock))
        timer->spent = true;
}

static bool has_come(struct clock *clock, int64_t time)
{
    return time <= dq_clock_passed(clock) || time <= dq_clock_read(clock);
}

/* Every timerfd_settime clears readiness, so the library never has to read the descriptor. */
static int rearm(struct timer *timer, int64_t wake)
{
    int error = dq_timerfd_set(timer->fd, wake);
    timer->rearms++;
    timer->spent = error < 0;
    if (error == 0)
        timer->armed = wake;
    return error;
}

/* A lazy timer that keeps being moved earlier goes halfway to now, ahead of the next moves. */
static int64_t aim(struct timer *timer, struct clock *clock, int64_t wake, bool lazy)
{
    timer->steps = lazy && !timer->spent ? timer->steps + 1 : 0;
    if (timer->steps > MOST_EXACT_STEPS)
        return dq_min(wake, wake / 2 + dq_clock_read(clock) / 2);
    return wake;
}

int dq_timer_update(struct timer *timer, struct clock *clock, int64_t wake, bool lazy)
{
    if (!timer->spent && (lazy ? timer->armed <= wake : timer->armed == wake))
        return 0;
    if (!has_come(clock, wake))
        return rearm(timer, aim(timer, clock, wake, lazy));
    if (timer->spent || !has_expired(timer, clock))
        return rearm(timer, AT_ONCE);
    timer->armed = AT_ONCE;
    return 0;
}
