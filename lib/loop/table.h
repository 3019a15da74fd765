/* An array that grows to hold a row for any descriptor. All zero is an empty one. */
#ifndef DQ_TABLE_H
#define DQ_TABLE_H

#include <stddef.h>

struct table {
    void *rows; /* Its owner frees this. */
    int size;
};

/* Makes `index` valid, which may move the rows. New rows are all zero. Fails with -ENOMEM. */
int dq_table_make_room(struct table *table, int index, size_t row_size);

#endif
