/*
 * Tells a program's sanitizer what it cannot see in a library that was built without it. Each weak
 * name is NULL in a program that has none.
 */
#ifndef DQ_SANITIZERS_H
#define DQ_SANITIZERS_H

#include <stdbool.h>
#include <stddef.h>

#define IF_LINKED __attribute__((weak, visibility("default")))

IF_LINKED void __tsan_acquire(void *address);
IF_LINKED void __tsan_release(void *address);
IF_LINKED size_t __sanitizer_get_allocated_size(const volatile void *block);

/* Whether malloc is a sanitizer's, as it is under each that tracks memory. */
static inline bool dq_is_sanitized(void)
{
    return __sanitizer_get_allocated_size != NULL;
}

/* Call these beside an atomic operation that orders the program's memory: before, and after. */
static inline void dq_show_release(void *address)
{
    if (RARELY(__tsan_release))
        __tsan_release(address);
}

static inline void dq_show_acquire(void *address)
{
    if (RARELY(__tsan_acquire))
        __tsan_acquire(address);
}

#endif
