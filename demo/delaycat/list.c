/* A line on its way from input to output, and a growing array that can be sorted. */
#include "list.h"

#include <string.h>

struct line *line_make(const char *text, size_t length, bool ended)
{
    struct line *line = or_exit(malloc(sizeof(*line) + length + 2));
    memcpy(line->text, text, length);
    line->text[length] = '\n';
    line->length = length + ended;
    line->text[line->length] = '\0';
    return line;
}

void list_add(struct list *list, int64_t key, struct line *line)
{
    if (list->count == list->room) {
        list->room = 2 * list->room + 64;
        list->entries = or_exit(reallocarray(list->entries, list->room, sizeof(*list->entries)));
    }
    list->entries[list->count++] = (struct entry){key, line};
}

static int compare(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    if (a->key != b->key)
        return (a->key > b->key) - (a->key < b->key);
    return (a->line->order > b->line->order) - (a->line->order < b->line->order);
}

void list_sort(struct list *list)
{
    /* Most lists are in order already, and qsort does not notice. */
    size_t next = 1;
    while (next < list->count && compare(&list->entries[next - 1], &list->entries[next]) < 0)
        next++;
    if (next < list->count)
        qsort(list->entries, list->count, sizeof(*list->entries), compare);
}
