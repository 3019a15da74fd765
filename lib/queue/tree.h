/*
 * A sorted set whose nodes live in their owners, so that it never allocates. Each operation visits
 * about log(size) nodes. An empty one is a NULL root.
 */
#ifndef DQ_TREE_H
#define DQ_TREE_H

#include <stddef.h>
#include <stdint.h>

struct tree_node {
    int64_t key;
    int64_t order; /* Among equal keys. No two nodes of a tree have the same. */
    struct tree_node *children[2];
};

void dq_tree_add(struct tree_node **root, struct tree_node *node);
void dq_tree_remove(struct tree_node **root, struct tree_node *node);

/* The first node that is not before this key and order, or NULL. */
struct tree_node *dq_tree_from(struct tree_node *root, int64_t key, int64_t order);

/* The first node that has this key, or NULL. */
static inline struct tree_node *dq_tree_first_with(struct tree_node *root, int64_t key)
{
    struct tree_node *node = dq_tree_from(root, key, INT64_MIN);
    return node && node->key == key ? node : NULL;
}

#endif
