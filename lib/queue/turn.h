/*
 * All that the loop uses of the queue, beyond the public calls. It takes items by delayq_dispatch
 * as any application does. These calls mark its turns, so that it re-arms at most once in each,
 * and serves descriptors before the items that fall due meanwhile.
 */
#ifndef DQ_TURN_H
#define DQ_TURN_H

#include "times.h"

/* As delayq_fd, but the descriptor may become readable early until the application asks for it. */
int dq_attach_loop(delayq *queue);
/* It takes the lock, so a child of fork must not call it. */
void dq_detach_loop(delayq *queue);

/* Fails if the timer cannot be armed, and so would not end a wait. */
int dq_before_wait(delayq *queue);

/*
 * Fails with -ESHUTDOWN if the queue is finished. Otherwise delayq_dispatch must follow. If this is
 * the queue's only loop, that call leaves items that fall due from now on for the next turn, and
 * nothing re-arms the descriptor before its end, unless the application has the descriptor too.
 */
int dq_begin_turn(delayq *queue);

/* How many times an item has been offered or moved. */
uint64_t dq_deadlines_set(delayq *queue);

#endif
