/* The timerfd, and when it needs a system call. */
#include "../platform.h"

#include "timer.h"

#include <sys/timerfd.h>
#include <unistd.h>

struct timer dq_timer(void)
{
    return (struct timer){.fd = -1, .armed = DELAYQ_NEVER};
}

int dq_timer_open(struct timer *timer, const struct clock *clock)
{
    timer->fd = timerfd_create(clock->kind.id, TFD_NONBLOCK | TFD_CLOEXEC);
    return timer->fd < 0 ? -errno : 0;
}

void dq_timer_close(struct timer *timer)
{
    /* Not disarmed first: a child of fork shares its parent's timer. */
    if (dq_timer_is_open(timer))
        close(timer->fd);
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
    struct itimerspec setting = {0};
    if (wake != DELAYQ_NEVER)
        setting.it_value = dq_timespec(wake);
    timer->rearms++;
    timer->spent = timerfd_settime(timer->fd, TFD_TIMER_ABSTIME, &setting, NULL) < 0;
    if (timer->spent)
        return -errno;
    timer->armed = wake;
    return 0;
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
