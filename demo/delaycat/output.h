/* Prints delivered lines in the queue's order, whichever threads took them. */
#ifndef DELAYCAT_OUTPUT_H
#define DELAYCAT_OUTPUT_H

#include "lateness.h"
#include "list.h"

#include <delayq.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct output {
    pthread_mutex_t mutex; /* Guards the rest, and standard output. */
    pthread_cond_t flushed;
    delayq *queue;
    struct lateness *lateness; /* NULL without --stats. */
    struct list taken;         /* Delivered, and not yet printed. */
    size_t written;            /* Items, of which a very long line is several. */
    atomic_size_t printed;     /* Lines. */
};

/* Keeps the items' lines for the next output_flush. */
void output_add(struct output *output, const struct delayq_item *items, size_t count);
/* Blocks while standard output is full, and exits on a write error. */
void output_flush(struct output *output);

/* Whether a line due by `time` is still to be printed. Needs the mutex if there are workers. */
bool output_is_behind(const struct output *output, int64_t time);
/* Waits until other threads have printed those lines. */
void output_await(struct output *output, int64_t time);

void output_close(struct output *output);

#endif
