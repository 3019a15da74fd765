/* Puts a taker to sleep until it has a reason to look at the queue again. */
#ifndef DQ_PARK_H
#define DQ_PARK_H

#include <delayq.h>

/*
 * Call it with the mutex held and nothing due. It returns with the mutex held and the queue
 * unsettled, by `timeout_end` on CLOCK_MONOTONIC and perhaps for no reason. If the thread is
 * cancelled meanwhile, it settles and unlocks.
 */
void dq_park(delayq *queue, int64_t timeout_end, const struct delayq_token *token);

#endif
