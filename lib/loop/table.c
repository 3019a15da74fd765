/* An array that grows to hold a row for any descriptor. */
#include "../platform.h"

#include "table.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

int dq_table_make_room(struct table *table, int index, size_t row_size)
{
    if (index < table->size)
        return 0;
    /* This keeps the size in bytes within an int, which epoll_wait also requires. */
    if (index >= INT_MAX / 2 / (int)row_size)
        return -ENOMEM;
    size_t old_size = (size_t)table->size;
    size_t size = 2 * (size_t)index + 1;
    char *rows = realloc(table->rows, size * row_size);
    if (!rows)
        return -ENOMEM;
    memset(rows + old_size * row_size, 0, (size - old_size) * row_size);
    *table = (struct table){rows, (int)size};
    return 0;
}
