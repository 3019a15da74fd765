/* What other calls do to an item that a consumer holds. */
#ifndef DQ_HELD_H
#define DQ_HELD_H

#include "call.h"

/* When a new deadline replaces the one that an item has. */
enum move_rule {
    ALWAYS,
    IF_EARLIER,
    IF_NONE,
};

/* Fails with -ENOENT unless the item is held and not cancelled, or with -ESHUTDOWN. */
int dq_set_next_deadline(delayq *queue, delayq_id id, int64_t deadline, enum move_rule rule);

void dq_cancel_held(delayq *queue, uint32_t slot);

#endif
