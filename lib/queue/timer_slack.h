/* A thread's timer slack: how late the kernel may end its timed waits. A timerfd has none. */
#ifndef DQ_TIMER_SLACK_H
#define DQ_TIMER_SLACK_H

#include <stdint.h>

/* All zero is one with nothing to restore. */
struct timer_slack {
    int64_t current;
    unsigned long to_restore;
};

/* Lowers the thread's slack if it is above the kernel's default. Otherwise it only reads it. */
struct timer_slack dq_lower_timer_slack(void);
/* Takes a struct timer_slack. It can be a cancellation handler. */
void dq_restore_timer_slack(void *slack);

#endif
