/* What the queue should hold: its pending items in a sorted list, and its held ones in another. */
#ifndef TESTS_LIST_H
#define TESTS_LIST_H

#include <delayq.h>
#include <stdbool.h>

#define MOST_OFFERS 40000
/* The state of an item that has left the queue is what delayq_get returns for it. */
#define GONE (-ENOENT)

/* An item's data points to its record, which lasts for the whole run. */
struct record {
    struct delayq_item item; /* A held item has its next deadline here, or DELAYQ_NEVER. */
    int state;               /* enum delayq_state, or GONE. */
    uint64_t order;          /* When its deadline was set. */
    bool was_due;            /* When its deadline was set, so `slack` must not delay it. */
    bool only_cleared;       /* It was cancelled by delayq_clear, and by no delayq_cancel. */
    bool only_hastened;      /* No reschedule or repeat has set a deadline during this hold. */
    int64_t delivered_at;
    int in_callback; /* The depth of the dispatch whose callback has this hold, or 0. */
    int held_index;
    int last_walk;
};

extern struct list {
    struct record **pending;
    int count;
    struct record **held;
    int held_count;
    struct record *records;
    int record_count;
    uint64_t next_order;
} list;

void list_reset(void);
/* A record that is GONE so far, or NULL if the run has used them all. */
struct record *list_new_record(void);
/* Moves a record to the list that `state` belongs in. A pending one goes behind its equals. */
void list_set(struct record *record, int state, int64_t deadline);
/* The deadline of the pending item at `index`, or DELAYQ_NEVER. */
int64_t list_deadline(int index);

static inline bool is_held(const struct record *record)
{
    return record->state != GONE && record->state != DELAYQ_PENDING;
}

static inline bool is_item_of(const struct delayq_item *item, const struct record *record)
{
    return item->id == record->item.id && item->data == record &&
           item->deadline == record->item.deadline;
}

#endif
