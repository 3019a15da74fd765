/* Where an item is kept. */
#ifndef DQ_SLOT_H
#define DQ_SLOT_H

#include <delayq.h>
#include <stdalign.h>
#include <stdbool.h>

#define NO_SLOT ((UINT32_C(1) << 29) - 1)
/* With a deadline of DELAYQ_NEVER, this sorts a free slot after every item. */
#define FREE_SEQUENCE UINT64_MAX

struct slot {
    alignas(16) int64_t deadline;
    uint64_t sequence; /* Rises with each offer and reschedule, to break ties. */
    delayq_id id;
    void *data;
};

#endif
