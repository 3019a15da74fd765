/* Runs calls on a queue and on a sorted list side by side, in virtual time. */
#ifndef TESTS_MODEL_H
#define TESTS_MODEL_H

#include <stddef.h>
#include <stdint.h>

/* The first byte of an input says how much its workloads may do. Any other value allows none. */
enum {
    SMALL_WORKLOADS = 1,
    LARGE_WORKLOADS = 2,
};

/* Any bytes spell out options and calls. Returns the first expectation that failed, or NULL. */
const char *run_against_model(const uint8_t *bytes, size_t size);

#endif
