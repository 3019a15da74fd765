/* What the queue should hold: its pending items in a sorted list, and its held ones in another. */
#include "list.h"

#include "run.h"

#include <string.h>

struct list list;

static struct record records[MOST_OFFERS];
static struct record *pending[2 * MOST_OFFERS];
static struct record *held[MOST_OFFERS];

void list_reset(void)
{
    list = (struct list){.pending = pending, .held = held, .records = records};
}

struct record *list_new_record(void)
{
    if (list.record_count == MOST_OFFERS)
        return NULL;
    struct record *record = &records[list.record_count++];
    *record = (struct record){.item.data = record, .state = GONE};
    return record;
}

/* How many pending items come before this one. */
static int rank_of(const struct record *record)
{
    int low = 0;
    for (int high = list.count; low < high;) {
        int middle = (low + high) / 2;
        const struct record *other = list.pending[middle];
        if (other->item.deadline < record->item.deadline ||
            (other->item.deadline == record->item.deadline && other->order < record->order))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void move_entries(struct record **to, struct record **from, int count)
{
    memmove(to, from, (size_t)count * sizeof(void *));
}

static void insert(struct record *record)
{
    if (list.pending > pending + MOST_OFFERS) {
        move_entries(pending, list.pending, list.count);
        list.pending = pending;
    }
    record->order = list.next_order++;
    record->was_due = record->item.deadline <= now();
    int rank = rank_of(record);
    move_entries(list.pending + rank + 1, list.pending + rank, list.count++ - rank);
    list.pending[rank] = record;
}

/* It closes the gap from the front, so that taking the head moves nothing. */
static void extract(const struct record *record)
{
    move_entries(list.pending + 1, list.pending, rank_of(record));
    list.pending++;
    list.count--;
}

void list_set(struct record *record, int state, int64_t deadline)
{
    if (record->state == DELAYQ_PENDING) {
        extract(record);
    } else if (is_held(record)) {
        held[record->held_index] = held[--list.held_count];
        held[record->held_index]->held_index = record->held_index;
    }
    record->state = state;
    record->item.deadline = deadline;
    if (state == DELAYQ_PENDING) {
        insert(record);
    } else if (is_held(record)) {
        record->held_index = list.held_count;
        held[list.held_count++] = record;
    }
}

int64_t list_deadline(int index)
{
    return index < list.count ? list.pending[index]->item.deadline : DELAYQ_NEVER;
}
