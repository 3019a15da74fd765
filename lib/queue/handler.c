/* Runs the user's code as a handler, and waits for other threads' handlers. */
#include "../platform.h"

#include "handler.h"

#include "wait.h"

#include <delayq/private.h>

struct call {
    struct handler *handler;
    handler_end_fn *end;
    unsigned generation; /* Of the process that began it. */
};

struct handler *dq_handler_of(const delayq *queue, delayq_id id)
{
    struct handler *handler = queue->handlers;
    while (handler && handler->id != id)
        handler = handler->next;
    return handler;
}

bool dq_caller_holds_an_item(const delayq *queue)
{
    for (const struct handler *each = queue->handlers; each; each = each->next)
        if (each->callback.thread == dq_this_thread() &&
            dq_is_held(dq_store_state(&queue->store, each->id)))
            return true;
    return false;
}

static bool can_join(const struct handler *handler, delayq_id id)
{
    return handler->kind != DISPATCH && (handler->id == id || handler->id == EVERY_ID) &&
           handler->callback.thread != dq_this_thread();
}

int dq_join_handler(delayq *queue, delayq_id id)
{
    int result = 0;
    for (struct handler *each = queue->handlers; each; each = each->next) {
        if (!can_join(each, id))
            continue;
        struct callback_wait wait;
        dq_list_callback(&each->callback, each->id);
        result = dq_can_sleep(queue) ? dq_begin_callback_wait(&wait, &each->callback) : -EDEADLK;
        if (result == 0) {
            dq_wait_for_handler(queue, each);
            dq_end_callback_wait(&wait);
            return 1;
        }
    }
    return result;
}

/* Fails as dq_queue_error does, without entering. The caller drops the handler's reference. */
static int enter_and_end(const struct call *call)
{
    struct handler *handler = call->handler;
    delayq *queue = handler->callback.queue;
    if (call->generation != dq_generation) /* A child of fork starts with no handlers. */
        return dq_enter_unless_destroyed(queue, CONSUMER);
    dq_lock_acquire(&queue->lock, CONSUMER);
    delayq_id id = handler->id;
    dq_remove_handler(queue, handler);
    dq_release_id(handler);
    bool awaited = dq_wake_joiners(queue, handler);
    if (!dq_is_usable(queue)) {
        dq_leave(queue);
        return -ESHUTDOWN;
    }
    if (call->end)
        call->end(queue, id, awaited);
    return 0;
}

static void end_unwound_call(void *arg)
{
    const struct call *call = arg;
    delayq *queue = call->handler->callback.queue;
    if (enter_and_end(call) == 0)
        dq_leave(queue);
    dq_drop_reference(queue);
}

int dq_call_handler(delayq *queue, struct handler *handler, void (*function)(void *), void *arg,
                    handler_end_fn *end)
{
    struct call call = {handler, end, dq_generation};
    dq_add_handler(queue, handler);
    dq_leave(queue);
    pthread_cleanup_push(end_unwound_call, &call);
    function(arg);
    pthread_cleanup_pop(0);
    int error = enter_and_end(&call);
    dq_drop_reference(queue);
    return error;
}

void delayq_handle_(delayq *queue, delayq_id id, void (*function)(void *), void *arg)
{
    struct handler handler = {.kind = DISPOSAL, .id = id};
    if (dq_enter_unless_destroyed(queue, CONSUMER) < 0)
        function(arg);
    else if (dq_call_handler(queue, &handler, function, arg, NULL) == 0)
        dq_leave(queue);
}
