/* All that the loop uses of the queue, beyond the public calls. */
#ifndef DQ_TURN_H
#define DQ_TURN_H

#include "times.h"

/*
 * As delayq_poll for one item, but leaves re-arming to the poll that finds none. The caller must
 * go on to that poll, or watch the descriptor level-triggered. This keeps a system call from
 * standing between an item's deadline and its callback.
 */
int dq_poll_before_rearm(delayq *queue, struct delayq_item *item);

#endif
