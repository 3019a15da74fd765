/* The steps that move the clock and read the descriptor, and how the timer should be set. */
#include "run.h"

#include "support/virtual.h"

static bool is_manual(void)
{
    return run.options.clock == DELAYQ_CLOCK_MANUAL;
}

int64_t now(void)
{
    static const clockid_t ids[] = {CLOCK_MONOTONIC, CLOCK_BOOTTIME, CLOCK_REALTIME};
    return is_manual() ? run.manual_now : virtual_now(ids[run.options.clock]);
}

/* A clock is never negative, so only the top can overflow. */
int64_t after(int64_t delay)
{
    return delay > INT64_MAX - now() ? INT64_MAX : now() + delay;
}

void let_pass(int64_t span)
{
    if (!is_manual()) {
        virtual_move(span);
        return;
    }
    EXPECT(delayq_advance(run.queue, span) == 0);
    run.manual_now = after(span) == DELAYQ_NEVER ? DELAYQ_NEVER - 1 : after(span);
}

void pass_time(void)
{
    int64_t delay = next_delay();
    if (delay >= 0 && (is_manual() || delay <= DELAYQ_SEC(1))) {
        let_pass(delay < 256 && !is_manual() ? delay % 32 : delay);
    } else if (delay < 0 && delay >= -20 && run.options.clock == DELAYQ_CLOCK_REALTIME) {
        run.latest_time = now() > run.latest_time ? now() : run.latest_time;
        virtual_step(delay * 10);
        run.readiness_is_stale = true;
        for (int i = 0; i < list.count; i++) /* They may have to fall due again. */
            list.pending[i]->was_due = false;
    } else {
        EXPECT(delayq_advance(run.queue, delay) == -EINVAL);
    }
}

void read_descriptor(void)
{
    EXPECT(delayq_fd(run.queue) >= 0);
    if (kernel.readable)
        run.readiness_is_stale = true;
    kernel.readable = false;
}

void check_timer(void)
{
    run.latest_time = now() > run.latest_time ? now() : run.latest_time;
    if (!kernel.timer_exists || run.depth > 0 || run.dispatching || run.readiness_is_stale)
        return;
    int64_t wake = is_finished() ? 0 : on_grid(list_deadline(0), run.options.slack);
    if (sizeof(time_t) < sizeof(int64_t) && wake > DELAYQ_SEC(INT32_MAX) && wake != DELAYQ_NEVER &&
        !is_manual())
        wake = DELAYQ_SEC(INT32_MAX);
    bool may_skip_slack = list_deadline(0) < wake && list_deadline(0) <= run.latest_time;
    if (wake <= now() || (list_deadline(0) <= now() && list.pending[0]->was_due))
        EXPECT(kernel.readable);
    else if (may_skip_slack) /* If a watcher has been awake since it fell due. */
        EXPECT(is_manual() || kernel.readable || kernel.expiry <= wake);
    else if (has_flag(DELAYQ_LAZY_REARM) || kernel.most_rearms_unfired >= 32)
        EXPECT(is_manual() || kernel.readable || kernel.expiry <= wake);
    else
        EXPECT(!kernel.readable && kernel.expiry == (is_manual() ? DELAYQ_NEVER : wake));
}
