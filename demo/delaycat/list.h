/* A line on its way from input to output, and a growing array. */
#ifndef DELAYCAT_LIST_H
#define DELAYCAT_LIST_H

#include <err.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

struct line {
    int64_t time;   /* Its delay, until it is offered and this becomes its deadline. */
    uint64_t order; /* Its place in its read, and then among the offers. */
    size_t length;
    char text[]; /* A NUL follows it. */
};

/* list_sort orders it by `key`, then by the lines' `order`. */
struct list {
    struct entry {
        int64_t key;
        struct line *line;
    } * entries;
    size_t count;
    size_t room;
};

static inline void *or_exit(void *allocation)
{
    if (!allocation)
        errx(EXIT_FAILURE, "out of memory");
    return allocation;
}

/* Adds the '\n' if `ended`. Only the early parts of a log's very long line have none. */
struct line *line_make(const char *text, size_t length, bool ended);

static inline bool line_is_ended(const struct line *line)
{
    return line->text[line->length - 1] == '\n';
}

void list_add(struct list *list, int64_t key, struct line *line);
void list_sort(struct list *list);

#endif
