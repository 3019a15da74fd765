/* What other calls ask of a held item. hold.c has the rules. */
#ifndef DQ_HOLD_H
#define DQ_HOLD_H

#include "queue.h"

enum hold_event {
    RESCHEDULE,
    HASTEN,
    REPEAT,
    RETRY,
    CANCEL,
    CLEAR,
};

/* Fails with -ENOENT if the item is not held or will not return, or with -ESHUTDOWN. */
int dq_change_hold(delayq *queue, delayq_id id, enum hold_event event, int64_t deadline);

/* The enum delayq_state of an enum slot_state, or -ENOENT. */
int dq_public_state(int state);

#endif
