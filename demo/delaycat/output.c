/* Prints delivered lines in the queue's order, whichever threads took them. */
#include "output.h"

#include <limits.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

void output_add(struct output *output, const struct delayq_item *items, size_t count)
{
    pthread_mutex_lock(&output->mutex);
    for (size_t i = 0; i < count; i++)
        list_add(&output->taken, items[i].deadline, items[i].data);
    pthread_mutex_unlock(&output->mutex);
}

/* Not stdio, which loses data if whoever shares the output has left it non-blocking. */
static void write_all(const char *bytes, size_t length)
{
    for (size_t written = 0; written < length;) {
        ssize_t count = write(STDOUT_FILENO, bytes + written, length - written);
        if (count >= 0)
            written += (size_t)count;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            err(EXIT_FAILURE, "write error");
    }
}

static void print_taken(struct output *output)
{
    /* A write of up to this size is not mixed with those of others to the same pipe. */
    char buffer[PIPE_BUF];
    size_t buffered = 0;
    size_t ended = 0;
    list_sort(&output->taken);
    for (size_t i = 0; i < output->taken.count; i++) {
        struct line *line = output->taken.entries[i].line;
        if (buffered + line->length > sizeof(buffer)) {
            write_all(buffer, buffered);
            buffered = 0;
        }
        ended += line_is_ended(line);
        if (output->lateness && line_is_ended(line))
            lateness_add(output->lateness, delayq_now(output->queue) - line->time);
        if (line->length > sizeof(buffer)) {
            write_all(line->text, line->length);
        } else {
            memcpy(buffer + buffered, line->text, line->length);
            buffered += line->length;
        }
        free(line);
    }
    write_all(buffer, buffered);
    output->printed += ended;
    output->written += output->taken.count;
    output->taken.count = 0;
}

void output_flush(struct output *output)
{
    struct delayq_stats stats;
    pthread_mutex_lock(&output->mutex);
    delayq_get_stats(output->queue, &stats);
    /* Otherwise another worker has taken a line, perhaps an earlier one, and will flush. */
    if (output->written + output->taken.count == (size_t)stats.delivered) {
        print_taken(output);
        pthread_cond_signal(&output->flushed);
    }
    pthread_mutex_unlock(&output->mutex);
}

bool output_is_behind(const struct output *output, int64_t time)
{
    struct delayq_item head;
    return (output->taken.count > 0 && output->taken.entries[0].key <= time) ||
           (delayq_peek(output->queue, &head) == 0 && head.deadline <= time);
}

void output_await(struct output *output, int64_t time)
{
    pthread_mutex_lock(&output->mutex);
    while (output_is_behind(output, time))
        pthread_cond_wait(&output->flushed, &output->mutex);
    pthread_mutex_unlock(&output->mutex);
}

void output_close(struct output *output)
{
    free(output->taken.entries);
    free(output->lateness);
    if (close(STDOUT_FILENO) != 0)
        err(EXIT_FAILURE, "write error");
}
