/* Prints delivered lines in the queue's order, whichever threads took them. */
#ifndef DELAYCAT_OUTPUT_H
#define DELAYCAT_OUTPUT_H

#include "list.h"

#include <delayq.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct output {
    pthread_mutex_t mutex; /* Guards the rest, and standard output. */
    delayq *queue;
    bool keep_lateness;
    struct list held;
    struct list lateness;
    atomic_size_t printed;
};

/* A delayq_item_fn: keeps the line for the next output_flush. */
void output_hold(const struct delayq_item *item, void *arg);
/* Exits on a write error. */
void output_flush(struct output *output);
void output_close(struct output *output);

#endif
