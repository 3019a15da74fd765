/* What <delayq.hpp> needs of the library beyond its public calls. Programs must not use these. */
#ifndef DELAYQ_PRIVATE_H
#define DELAYQ_PRIVATE_H

#include <delayq/timer.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Sets a held item's next deadline as delayq_retry would, but the hold goes on until delayq_done.
 * Fails as delayq_hasten does.
 */
int delayq_plan_retry_(delayq *queue, delayq_id id, int64_t delay);

/*
 * Calls `function`, which destroys what belongs to an item or a timer, and which may throw.
 * Meanwhile, other threads wait for it as for a callback: in a delayq_cancel of the item that has
 * no timeout or token, and in the timer's stop_wait or close. An `id` of 0 stands for every one.
 */
void delayq_handle_(delayq *queue, delayq_id id, void (*function)(void *), void *arg);
delayq_id delayq_timer_id_(struct delayq_timer *timer);

/*
 * As delayq_timer_start_at, for a timer that is started and not running, in an open queue. Else it
 * fails, with -ENOENT if the timer is open. A `period` below 0 keeps the one that it has.
 */
int delayq_timer_move_(struct delayq_timer *timer, int64_t deadline, int64_t period);

#ifdef __cplusplus
}
#endif

#endif
