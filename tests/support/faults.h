/* Makes the library's allocations and system calls fail. Linking faults.c puts it in place. */
#ifndef TESTS_FAULTS_H
#define TESTS_FAULTS_H

#include <stdbool.h>

extern struct faults {
    int first; /* Calls are numbered from 1. */
    int count; /* How many in a row fail. */
    int error;
    const char *only; /* If set, no other function fails or is counted. */

    int calls;
    int allocations;
    long blocks_held;
} faults;

/* Counts a call. If it is one that must fail, sets errno and returns true. */
bool fault_strikes(const char *function);

#define WRAP(type, name, parameters, arguments, failure)                                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return fault_strikes(#name) ? (failure) : __real_##name arguments;                         \
    }

/*
 * Runs `work` on a new `queue` with these flags, again and again, with each call that it makes
 * failing in turn: alone, and with the next two. Asserts that no memory or descriptor is lost.
 */
void fail_each_call_in_turn(void (*work)(void), unsigned flags, int error);

int open_descriptors(void);

/* Whether the call that gave `result` must be made again. Asserts that a fault caused the error. */
bool failed(int result);

#define INSIST(call)                                                                               \
    do {                                                                                           \
    } while (failed(call))

#endif
