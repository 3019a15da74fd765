/*
 * Numbered stacks to switch among, with the notices that AddressSanitizer needs. A context enters
 * each stack once. After that it is _longjmp, as each swapcontext costs a system call.
 */
#undef _FORTIFY_SOURCE /* Its longjmp refuses to change stacks. */
#include "coroutine.h"

#include "scheduler.h"

#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

/* These exist only under AddressSanitizer. */
__attribute__((weak)) void __sanitizer_start_switch_fiber(void **, const void *, size_t);
__attribute__((weak)) void __sanitizer_finish_switch_fiber(void *, const void **, size_t *);

static struct coroutine {
    ucontext_t context;
    bool entered;
    jmp_buf beginning;
    jmp_buf resumption;
    const void *stack;
    size_t stack_size;
    void *shadow_stack;
    void (*start)(void);
} coroutines[MOST_THREADS + 1], *previous, *current;

static void arrive(void)
{
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(current->shadow_stack, &previous->stack,
                                        &previous->stack_size);
}

static void enter(void)
{
    _setjmp(current->beginning);
    arrive();
    current->start();
    __builtin_trap(); /* Also keeps this frame, which a tail call would give up. */
}

void coroutine_prepare(int number, void (*start)(void))
{
    static _Alignas(64) char stacks[MOST_THREADS][32 * 1024];
    struct coroutine *made = &coroutines[number];
    made->start = start;
    if (made->entered) {
        memcpy(made->resumption, made->beginning, sizeof(jmp_buf));
        return;
    }
    getcontext(&made->context);
    made->stack = made->context.uc_stack.ss_sp = stacks[number];
    made->stack_size = made->context.uc_stack.ss_size = sizeof(*stacks);
    makecontext(&made->context, enter, 0);
}

void coroutine_switch(int from, int to)
{
    previous = &coroutines[from];
    current = &coroutines[to];
    previous->entered = true;
    if (_setjmp(previous->resumption) == 0) {
        if (__sanitizer_start_switch_fiber)
            __sanitizer_start_switch_fiber(&previous->shadow_stack, current->stack,
                                           current->stack_size);
        if (current->entered)
            _longjmp(current->resumption, 1);
        setcontext(&current->context);
    }
    arrive();
}
