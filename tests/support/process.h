/* Runs the project's programs as a user would. */
#ifndef TESTS_PROCESS_H
#define TESTS_PROCESS_H

#include <stddef.h>
#include <sys/types.h>

struct process {
    pid_t pid;
    int in; /* Pipes to and from it. */
    int out;
    int err;
};

/*
 * Starts BUILD_DIR/`command` through the shell, so it may have arguments and redirections. The
 * process dies with the test program.
 */
struct process process_start(const char *command);

/* The next line from `fd` without its newline, valid until the next call. Fails after PATIENCE. */
const char *read_line(int fd);

struct outcome {
    int status; /* The exit status, or 128 plus the signal. */
    const char *out;
    size_t out_length;
    const char *err;
};

/* Ends its input, reads the rest of its output, and waits for it. Valid until the next call. */
struct outcome process_finish(struct process *process);

#endif
