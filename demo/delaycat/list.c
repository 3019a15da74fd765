/* A growing array that can be sorted. */
#include "list.h"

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
