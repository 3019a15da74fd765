/* States the invariants that a settle restores, so that the tests' builds can assert them. */
#include "../platform.h"

#include "tree.h"
#include "wait.h"

#ifdef DQ_CHECKED

static int64_t first_key(struct tree_node *line)
{
    return dq_tree_from(line, INT64_MIN, INT64_MIN)->key;
}

static bool is_armed_for(const delayq *queue, int64_t alarm)
{
    const struct descriptor *descriptor = &queue->descriptor;
    if (descriptor->spent)
        return false;
    if (descriptor->armed <= queue->clock.last_reading && alarm <= queue->clock.last_reading)
        return true;
    /* A clock that has gone back can leave it armed for a time that no longer is the alarm. */
    bool may_be_early =
        dq_descriptor_is_lazy(descriptor) || queue->dispatches > 0 || queue->clock.can_go_back;
    return may_be_early ? descriptor->armed <= alarm : descriptor->armed == alarm;
}

bool dq_is_settled(delayq *queue)
{
    const struct waiters *waiters = &queue->waiters;
    bool has_descriptor = dq_descriptor_is_open(&queue->descriptor);
    CHECK(!waiters->unsignalled);
    CHECK(!dq_needs_no_entry(queue) || (!queue->closed && !queue->visiting));
    CHECK(queue->old_matters_until == DELAYQ_NEVER || !dq_is_usable(queue) ||
          (!queue->closed && !waiters->putters && !waiters->flushers));
    CHECK(!has_descriptor || queue->new_matters_before >= queue->descriptor.armed);
    CHECK(!waiters->putters ||
          (!queue->closed && dq_store_room(&queue->store) <= waiters->promised_room));
    /* A search for the head repairs the tree, which would hide the faults of a dirty one. */
    if (!waiters->takers && !waiters->flushers && !has_descriptor)
        return true;
    int64_t head = dq_store_find_head(&queue->store).deadline;
    bool finished = dq_is_finished(queue, head);
    int64_t alarm = finished ? AT_ONCE : dq_alarm_for(queue, head);
    /* A taker whose alarm has passed is on its way. */
    int64_t in_time = dq_max(alarm, queue->clock.last_reading);
    CHECK(!waiters->takers || (!finished && first_key(waiters->takers) <= in_time));
    CHECK(!waiters->flushers || !dq_is_flushed(queue, head, first_key(waiters->flushers)));
    CHECK(!has_descriptor || is_armed_for(queue, alarm));
    return true;
}

#endif
