/* A line on its way from input to output, and a growing array. */
#ifndef DELAYCAT_LIST_H
#define DELAYCAT_LIST_H

#include <err.h>
#include <stdint.h>
#include <stdlib.h>

struct line {
    int64_t time;   /* Its delay, until it is offered and this becomes its deadline. */
    uint64_t order; /* Its line number, and then its place among the offers. */
    size_t length;
    char text[]; /* Ends in '\n'. */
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

void list_add(struct list *list, int64_t key, struct line *line);
void list_sort(struct list *list);

#endif
