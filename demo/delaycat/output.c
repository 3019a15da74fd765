/* Prints delivered lines in the queue's order, whichever threads took them. */
#include "output.h"

#include <stdio.h>

void output_hold(const struct delayq_item *item, void *arg)
{
    struct output *output = arg;
    pthread_mutex_lock(&output->mutex);
    list_add(&output->held, item->deadline, item->data);
    pthread_mutex_unlock(&output->mutex);
}

static void print_held(struct output *output)
{
    list_sort(&output->held);
    for (size_t i = 0; i < output->held.count; i++) {
        struct line *line = output->held.entries[i].line;
        if (output->keep_lateness)
            list_add(&output->lateness, delayq_now(output->queue) - line->time, NULL);
        if (fwrite(line->text, 1, line->length, stdout) != line->length)
            err(EXIT_FAILURE, "write error");
        free(line);
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        err(EXIT_FAILURE, "write error");
    output->printed += output->held.count;
    output->held.count = 0;
}

void output_flush(struct output *output)
{
    struct delayq_stats stats;
    pthread_mutex_lock(&output->mutex);
    delayq_get_stats(output->queue, &stats);
    /* Otherwise another worker has taken a line, perhaps an earlier one, and will flush. */
    if (output->printed + output->held.count == (size_t)stats.delivered)
        print_held(output);
    pthread_mutex_unlock(&output->mutex);
}

void output_close(struct output *output)
{
    free(output->held.entries);
    free(output->lateness.entries);
    if (fclose(stdout) != 0)
        err(EXIT_FAILURE, "write error");
}
