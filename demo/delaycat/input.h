/* Turns the input into lines, and offers them to the queue. */
#ifndef DELAYCAT_INPUT_H
#define DELAYCAT_INPUT_H

#include "list.h"
#include "replay.h"

#include <delayq.h>
#include <stdatomic.h>
#include <stdbool.h>

struct input {
    int fd;
    const char *name;
    long double speed;
    delayq *queue;
    struct replay *replay; /* NULL for a schedule. */
    int64_t replay_delay;  /* That of the log's last line. */
    int64_t origin;        /* What delays count from. */
    bool origin_fixed;     /* Otherwise each read moves it. */
    int64_t read_after;    /* The next read waits until the lines due by this time are printed. */
    bool regular;
    bool failed;   /* Something was reported, and the exit status must say so. */
    bool overlong; /* Within a line that has outgrown the buffer. */
    bool utf16;    /* The log's first line looks like it. */
    char *buffer;
    size_t buffered;
    uint64_t line_number;
    struct list arrived;
    uint64_t offered;
    atomic_size_t accepted; /* Good lines so far. */
};

/* `path` is "-" for standard input. Exits if it cannot be opened. */
void input_open(struct input *input, const char *path);

/* Offers one read's lines, or all of a schedule's file. At the end, closes the queue: false. */
bool input_read(struct input *input);

/* Fails a log that had no time. This comes last, so that its lines do not bury the message. */
void input_close(struct input *input);

#endif
