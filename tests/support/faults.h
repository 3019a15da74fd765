/* Makes the library's allocations and system calls fail. Linking faults.c puts it in place. */
#ifndef TESTS_FAULTS_H
#define TESTS_FAULTS_H

#include <stdbool.h>

extern struct faults {
    int first; /* Calls are numbered from 1. */
    int count; /* How many in a row fail. */
    int error;
    bool tiny_ring; /* Two submission and four completion entries. */
    bool old_kernel;

    int calls;
    int allocations;
    long blocks_held;
} faults;

#endif
