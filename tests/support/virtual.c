/* Clocks and one timerfd that exist only in memory, with the rules of timerfd_create(2). */
#include "virtual.h"

#include <sys/timerfd.h>

#define UNUSED_FD 30000

struct virtual_kernel kernel;

void virtual_reset(void)
{
    kernel = (struct virtual_kernel){
        .monotonic = DELAYQ_SEC(60), .offset = DELAYQ_SEC(86400), .expiry = DELAYQ_NEVER};
}

int64_t virtual_now(clockid_t clock)
{
    if (clock == CLOCK_MONOTONIC_COARSE || clock == CLOCK_REALTIME_COARSE)
        return kernel.monotonic - kernel.monotonic % KERNEL_TICK +
               (clock == CLOCK_MONOTONIC_COARSE ? 0 : kernel.offset);
    return kernel.monotonic + (clock == CLOCK_MONOTONIC ? 0 : kernel.offset);
}

static void fire_if_due(void)
{
    if (kernel.expiry <= virtual_now(kernel.timer_clock)) {
        kernel.expiry = DELAYQ_NEVER;
        kernel.readable = true;
        kernel.edge = true;
        kernel.rearms_unfired = 0;
    }
}

void virtual_move(int64_t elapsed)
{
    kernel.monotonic += elapsed;
    fire_if_due();
}

void virtual_step(int64_t change)
{
    kernel.offset += change;
    fire_if_due();
}

int64_t virtual_timer_end(void)
{
    if (kernel.expiry == DELAYQ_NEVER)
        return DELAYQ_NEVER;
    return kernel.expiry - virtual_now(kernel.timer_clock) + kernel.monotonic;
}

int64_t nanoseconds_of(const struct timespec *time)
{
    return DELAYQ_SEC(time->tv_sec) + time->tv_nsec;
}

int64_t on_grid(int64_t deadline, int64_t slack)
{
    if (deadline <= 0 || deadline == DELAYQ_NEVER || slack == 0 || deadline % slack == 0)
        return deadline;
    int64_t below = deadline / slack * slack;
    return below < DELAYQ_NEVER - slack ? below + slack : DELAYQ_NEVER - 1;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    if (kernel.before_call)
        kernel.before_call(true);
    int64_t now = virtual_now(clock);
    *time = (struct timespec){(time_t)(now / DELAYQ_SEC(1)), (long)(now % DELAYQ_SEC(1))};
    return 0;
}

int __wrap_timerfd_create(clockid_t clock, int flags)
{
    (void)flags;
    int fd;
    if (kernel.create_other && kernel.create_other(clock, &fd))
        return fd;
    kernel.timer_exists = true;
    kernel.timer_clock = clock;
    return UNUSED_FD;
}

int __wrap_timerfd_settime(int fd, int flags, const struct itimerspec *setting,
                           struct itimerspec *old)
{
    const struct timespec *value = &setting->it_value;
    if (kernel.set_other && kernel.set_other(fd, nanoseconds_of(value)))
        return 0;
    if (kernel.before_call)
        kernel.before_call(false);
    if (fd != UNUSED_FD || flags != TFD_TIMER_ABSTIME || old || value->tv_sec < 0 ||
        value->tv_nsec < 0 || value->tv_nsec >= DELAYQ_SEC(1)) {
        errno = EINVAL;
        return -1;
    }
    kernel.expiry = nanoseconds_of(value) == 0 ? DELAYQ_NEVER : nanoseconds_of(value);
    kernel.readable = false;
    if (++kernel.rearms_unfired > kernel.most_rearms_unfired)
        kernel.most_rearms_unfired = kernel.rearms_unfired;
    fire_if_due();
    return 0;
}
