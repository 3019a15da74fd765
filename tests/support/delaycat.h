/* For tests that run delaycat, on each of its backends. */
#ifndef TESTS_DELAYCAT_H
#define TESTS_DELAYCAT_H

#include "loop.h"
#include "process.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MEBIBYTE (1 << 20)

#define TEST_ALL_BACKENDS(name)                                                                    \
    TEST_VARIANT(name, on_io_uring, DELAYQ_BACKEND_URING)                                          \
    TEST_VARIANT(name, on_epoll, DELAYQ_BACKEND_EPOLL)                                             \
    TEST_VARIANT(name, on_take, 3)                                                                 \
    TEST_VARIANT(name, on_four_workers, 4)                                                         \
    static void name(void)

static inline struct process start(const char *arguments)
{
    const char *backends[] = {"auto", "io_uring", "epoll", "take", "take --workers 4"};
    if (variant == DELAYQ_BACKEND_URING)
        require_backend();
    char command[512];
    snprintf(command, sizeof(command), "delaycat --backend %s %s", backends[variant], arguments);
    return process_start(command);
}

static inline struct outcome run(const char *arguments)
{
    struct process process = start(arguments);
    return process_finish(&process);
}

static inline void save(const char *path, const char *bytes, size_t length)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_equal(fwrite(bytes, 1, length, file), length);
    assert_ok(fclose(file));
}

static inline void type(const struct process *process, const char *text)
{
    assert_equal(write(process->in, text, strlen(text)), strlen(text));
}

#define assert_contains(text, part) assert_non_null(strstr(text, part))

#endif
