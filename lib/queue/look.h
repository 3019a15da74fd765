/* How a call that only looks at the queue ends. */
#ifndef DQ_LOOK_H
#define DQ_LOOK_H

#include "queue.h"

/* The descriptor may have fired for nothing, and this call may be its watcher's whole answer. */
void dq_leave_after_look(delayq *queue);

#endif
