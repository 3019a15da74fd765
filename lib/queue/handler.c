/* Runs the user's code as a handler, and waits for other threads' handlers. */
#include "../platform.h"

#include "handler.h"

#include "wait.h"

#include <delayq/private.h>

struct call {
    struct handler *handler;
    void (*end)(delayq *queue, delayq_id id, bool awaited);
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

/* The caller drops the handler's reference. */
static int enter_and_end(const struct call *call)
{
    delayq *queue = call->handler->callback.queue;
    int error = dq_enter_unless_destroyed(queue, CONSUMER);
    if (error == 0 && dq_remove_handler(queue, call->handler)) {
        bool awaited = dq_wake_joiners(queue, call->handler);
        if (call->end)
            call->end(queue, call->handler->id, awaited);
    }
    dq_release_id(call->handler);
    return error;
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
                    void (*end)(delayq *queue, delayq_id id, bool awaited))
{
    struct call call = {handler, end};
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
