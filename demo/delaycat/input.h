/* Turns the input into lines, and offers them to the queue. */
#ifndef DELAYCAT_INPUT_H
#define DELAYCAT_INPUT_H

#include "list.h"

#include <delayq.h>
#include <stdatomic.h>
#include <stdbool.h>

struct input {
    int fd;
    const char *name;
    long double speed;
    delayq *queue;
    int64_t start;
    int64_t last_read; /* When lines were last offered. */
    bool from_start;   /* Delays count from `start`, not from `last_read`. */
    bool regular;
    bool failed;   /* Something was reported, and the exit status must say so. */
    bool skipping; /* In a line that was refused for its length. */
    char *buffer;
    size_t buffered;
    uint64_t line_number;
    struct list arrived;
    uint64_t offered;
    atomic_size_t accepted; /* Good lines so far. */
};

/* `path` is "-" for standard input. Exits if it cannot be opened. */
void input_open(struct input *input, const char *path);

/* Offers one read's lines, or all of a regular file. At the end, closes the queue: false. */
bool input_read(struct input *input);
void input_close(struct input *input);

#endif
