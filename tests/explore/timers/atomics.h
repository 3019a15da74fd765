/*
 * Included ahead of a file of the library, this reports each atomic operation before it is made.
 * Only one thread runs at a time, so the steps of an exchange need nothing to keep them together.
 */
#ifndef TESTS_ATOMICS_H
#define TESTS_ATOMICS_H

#include <stdatomic.h>
#include <stdbool.h>

void before_atomic(const volatile void *object);

#undef atomic_load
#undef atomic_load_explicit
#undef atomic_store
#undef atomic_store_explicit
#undef atomic_exchange
#undef atomic_exchange_explicit
#undef atomic_compare_exchange_strong
#undef atomic_compare_exchange_strong_explicit
#undef atomic_compare_exchange_weak
#undef atomic_compare_exchange_weak_explicit

#define atomic_load(object) (before_atomic(object), *(object))
#define atomic_store(object, value) ((void)atomic_exchange(object, value))
#define atomic_exchange(object, value)                                                             \
    __extension__({                                                                                \
        __typeof__((void)0, *(object)) desired_ = (value);                                         \
        __typeof__(desired_) found_ = atomic_load(object);                                         \
        *(object) = desired_;                                                                      \
        found_;                                                                                    \
    })
#define atomic_compare_exchange_strong(object, expected, value)                                    \
    __extension__({                                                                                \
        bool same_ = atomic_load(object) == *(expected);                                           \
        if (same_)                                                                                 \
            *(object) = (value);                                                                   \
        else                                                                                       \
            *(expected) = *(object);                                                               \
        same_;                                                                                     \
    })

#define atomic_load_explicit(object, order) atomic_load(object)
#define atomic_store_explicit(object, value, order) atomic_store(object, value)
#define atomic_exchange_explicit(object, value, order) atomic_exchange(object, value)
#define atomic_compare_exchange_weak atomic_compare_exchange_strong
#define atomic_compare_exchange_strong_explicit(object, expected, value, order, on_failure)        \
    atomic_compare_exchange_strong(object, expected, value)
#define atomic_compare_exchange_weak_explicit atomic_compare_exchange_strong_explicit

#endif
