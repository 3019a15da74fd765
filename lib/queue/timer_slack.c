/* Lowers a thread's timer slack for one wait, and puts it back. */
#include "../platform.h"

#include "timer_slack.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DEFAULT_SLACK 50000
/* Zero would ask for the slack that the thread began with. */
#define LEAST_SLACK 1

/* Not prctl(), whose int cannot hold a slack above 2.1 s. */
static long control(long option, unsigned long value)
{
    return syscall(SYS_prctl, option, value, 0L, 0L, 0L);
}

struct timer_slack dq_lower_timer_slack(void)
{
    long result = control(PR_GET_TIMERSLACK, 0);
    unsigned long slack = result == -1 ? 0 : (unsigned long)result;
    if (slack > DEFAULT_SLACK && control(PR_SET_TIMERSLACK, LEAST_SLACK) == 0)
        return (struct timer_slack){.current = LEAST_SLACK, .to_restore = slack};
    return (struct timer_slack){.current = (int64_t)slack};
}

void dq_restore_timer_slack(void *slack)
{
    unsigned long to_restore = ((const struct timer_slack *)slack)->to_restore;
    if (to_restore != 0)
        control(PR_SET_TIMERSLACK, to_restore);
}
