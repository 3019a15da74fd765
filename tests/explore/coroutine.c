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
#include <unwind.h>

/* These exist only under AddressSanitizer. */
__attribute__((weak)) void __sanitizer_start_switch_fiber(void **, const void *, size_t);
__attribute__((weak)) void __sanitizer_finish_switch_fiber(void *, const void **, size_t *);

static struct coroutine {
    struct _Unwind_Exception unwinding;
    ucontext_t context;
    jmp_buf beginning;
    jmp_buf resumption;
    const void *stack;
    size_t stack_size;
    void *shadow_stack;
    void (*start)(void);
    uintptr_t first_frame;
    void (*finish)(void);
    bool entered;
} coroutines[MOST_THREADS + 1], *previous, *current;

static char stacks[(MOST_THREADS + 1) * STACK_SIZE];

char *coroutine_stack(int number)
{
    return stacks + -(uintptr_t)stacks % STACK_SIZE + (size_t)number * STACK_SIZE;
}

int coroutine_of(const void *address)
{
    uintptr_t number = ((uintptr_t)address - (uintptr_t)coroutine_stack(0)) / STACK_SIZE;
    return number < MOST_THREADS ? (int)number : -1;
}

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
    current->first_frame = (uintptr_t)__builtin_frame_address(0);
    current->start();
    __builtin_trap(); /* Also keeps this frame, which a tail call would give up. */
}

void coroutine_prepare(int number, void (*start)(void))
{
    struct coroutine *made = &coroutines[number];
    made->start = start;
    if (made->entered) {
        memcpy(made->resumption, made->beginning, sizeof(jmp_buf));
        return;
    }
    getcontext(&made->context);
    made->stack = made->context.uc_stack.ss_sp = coroutine_stack(number);
    made->stack_size = made->context.uc_stack.ss_size = STACK_SIZE;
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

static _Unwind_Reason_Code stop_at_first_frame(int version, _Unwind_Action actions,
                                               _Unwind_Exception_Class class,
                                               struct _Unwind_Exception *exception,
                                               struct _Unwind_Context *frame, void *arg)
{
    (void)version, (void)class, (void)exception, (void)arg;
    if ((actions & _UA_END_OF_STACK) || _Unwind_GetCFA(frame) >= current->first_frame)
        current->finish();
    return _URC_NO_REASON;
}

_Noreturn void coroutine_unwind(void (*finish)(void))
{
    current->finish = finish;
    _Unwind_ForcedUnwind(&current->unwinding, stop_at_first_frame, NULL);
    __builtin_trap();
}
