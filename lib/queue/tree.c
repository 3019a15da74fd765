/* A treap: a search tree that stays shallow because it is also a heap of random priorities. */
#include "../platform.h"

#include "tree.h"

#include "hash.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    LEFT,
    RIGHT
};

static uint64_t priority(const struct tree_node *node)
{
    return dq_hash((uint64_t)node->order);
}

/* The side of `node` on which this key and order belong. */
static int side_for(const struct tree_node *node, int64_t key, int64_t order)
{
    bool is_after = key != node->key ? key > node->key : order > node->order;
    return is_after ? RIGHT : LEFT;
}

/* The link that points to the node, or would if it were in the tree. */
static struct tree_node **link_for(struct tree_node **link, const struct tree_node *node)
{
    while (*link && priority(*link) > priority(node))
        link = &(*link)->children[side_for(*link, node->key, node->order)];
    return link;
}

/* The subtree whose place it takes is split in two, to become its children. */
void dq_tree_add(struct tree_node **root, struct tree_node *node)
{
    struct tree_node **link = link_for(root, node);
    struct tree_node **ends[] = {&node->children[LEFT], &node->children[RIGHT]};
    for (struct tree_node *rest = *link; rest;) {
        int side = side_for(node, rest->key, rest->order);
        *ends[side] = rest;
        ends[side] = &rest->children[!side];
        rest = *ends[side];
    }
    *ends[LEFT] = *ends[RIGHT] = NULL;
    *link = node;
}

/* Its children are merged, and take its place. */
void dq_tree_remove(struct tree_node **root, struct tree_node *node)
{
    struct tree_node **link = link_for(root, node);
    struct tree_node **rest = node->children;
    while (rest[LEFT] && rest[RIGHT]) {
        int side = priority(rest[LEFT]) > priority(rest[RIGHT]) ? LEFT : RIGHT;
        *link = rest[side];
        link = &rest[side]->children[!side];
        rest[side] = *link;
    }
    *link = rest[LEFT] ? rest[LEFT] : rest[RIGHT];
}

struct tree_node *dq_tree_from(struct tree_node *root, int64_t key, int64_t order)
{
    struct tree_node *found = NULL;
    while (root) {
        int side = side_for(root, key, order);
        if (side == LEFT)
            found = root;
        root = root->children[side];
    }
    return found;
}
