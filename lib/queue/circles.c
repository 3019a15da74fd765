/* Keeps who waits for whose callback. */
#include "../platform.h"

#include "circles.h"

/* A queue's lock may be held around it, but is never taken inside it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct tree_node *callbacks;
/* They form no circle. One whose callback is no longer listed counts for nothing. */
static struct tree_node *waits;
static int64_t nodes_made;

static void add(struct tree_node **root, struct tree_node *node, int64_t key)
{
    *node = (struct tree_node){.key = key, .order = ++nodes_made};
    dq_tree_add(root, node);
}

static struct tree_node *find(struct tree_node *root, int64_t key, int64_t order)
{
    struct tree_node *node = dq_tree_from(root, key, order);
    return node && node->order == order ? node : NULL;
}

void dq_list_callback(struct callback *callback, delayq_id id)
{
    if (dq_is_listed(callback))
        return;
    pthread_mutex_lock(&mutex);
    add(&callbacks, &callback->place, (int64_t)id);
    pthread_mutex_unlock(&mutex);
}

void dq_unlist_callback(struct callback *callback)
{
    pthread_mutex_lock(&mutex);
    if (find(callbacks, callback->place.key, callback->place.order)) /* Else it has forked. */
        dq_tree_remove(&callbacks, &callback->place);
    pthread_mutex_unlock(&mutex);
    callback->place.order = 0;
}

bool dq_reference_by_callback(delayq *queue, delayq_id id)
{
    pthread_mutex_lock(&mutex);
    struct tree_node *node = dq_tree_first_with(callbacks, (int64_t)id);
    while (node && node->key == (int64_t)id && ((struct callback *)node)->queue != queue)
        node = dq_tree_from(callbacks, node->key, node->order + 1);
    bool found = node && node->key == (int64_t)id;
    if (found)
        dq_add_reference(queue);
    pthread_mutex_unlock(&mutex);
    return found;
}

static const struct callback *awaited_by(uintptr_t thread)
{
    const struct callback_wait *wait =
        (struct callback_wait *)dq_tree_first_with(waits, (int64_t)thread);
    return wait ? (struct callback *)find(callbacks, wait->awaited_key, wait->awaited_order) : NULL;
}

static bool leads_to_caller(const struct callback *callback)
{
    while (callback->thread != dq_this_thread())
        if (!(callback = awaited_by(callback->thread)))
            return false;
    return true;
}

int dq_begin_callback_wait(struct callback_wait *wait, const struct callback *callback)
{
    pthread_mutex_lock(&mutex);
    bool is_circle = leads_to_caller(callback);
    if (!is_circle && wait) {
        wait->awaited_key = callback->place.key;
        wait->awaited_order = callback->place.order;
        add(&waits, &wait->place, (int64_t)dq_this_thread());
    }
    pthread_mutex_unlock(&mutex);
    return is_circle ? -EDEADLK : 0;
}

void dq_end_callback_wait(struct callback_wait *wait)
{
    pthread_mutex_lock(&mutex);
    dq_tree_remove(&waits, &wait->place);
    pthread_mutex_unlock(&mutex);
}

void dq_reset_circles(void)
{
    /* A DELAYQ_PRIO_INHERIT queue's lock may be held around it. */
    if (dq_mutex_init(&mutex, true) < 0)
        dq_mutex_init(&mutex, false);
    callbacks = waits = NULL;
}
