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

struct timer dq_timer(bool always_lazy)
{
    uint8_t moves = always_lazy ? EXACT_MOVES : 0;
    return (struct timer){.fd = -1, .moves = moves, .first_moves = moves, .armed = DELAYQ_NEVER};
}

int dq_timer_open(struct timer *timer, const struct clock *clock)
{
    if (!dq_timer_is_open(timer))
        timer->fd = dq_timerfd_open(clock->id);
    return timer->fd;
}

/* A wall clock may have been anywhere since the last reading, and then set back. */
bool dq_timer_acknowledge(struct timer *timer, const struct clock *clock)
{
    timer->spent |= timer->armed <= (clock->can_go_back ? END_OF_TIME : clock->last_reading);
    return timer->spent;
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

static bool has_fired(const struct timer *timer, const struct clock *clock)
{
    return timer->spent || timer->armed <= clock->last_reading;
}

int dq_timer_update(struct timer *timer, struct clock *clock, int64_t wake, bool may_stay)
{
    if (has_fired(timer, clock))
        timer->moves = timer->first_moves;
    may_stay |= dq_timer_is_lazy(timer);
    if (!timer->spent && (may_stay ? timer->armed <= wake : timer->armed == wake))
        return 0;
    /* A time that is certain to have come. */
    int64_t passed = clock->can_go_back ? AT_ONCE : clock->last_reading;
    if (wake <= passed || wake <= dq_clock_read(clock)) {
        if (timer->spent || timer->armed > passed)
            return rearm(timer, AT_ONCE);
        timer->armed = AT_ONCE;
        return 0;
    }
    if (has_fired(timer, clock)) /* By the reading just made. */
        timer->moves = timer->first_moves;
    else if (timer->moves == 2 * EXACT_MOVES) /* Halfway to now, ahead of the next moves. */
        wake = wake / 2 + clock->last_reading / 2;
    else
        timer->moves++;
    return rearm(timer, wake);
}
