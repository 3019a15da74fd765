/* The target's system calls. tests.mk makes the table from the C library's headers. */
#ifndef TESTS_SYSTEM_CALLS_H
#define TESTS_SYSTEM_CALLS_H

#include <sys/syscall.h>

/* It ends with a NULL name. */
extern const struct system_call {
    const char *name;
    unsigned number;
} system_calls[];

#endif
