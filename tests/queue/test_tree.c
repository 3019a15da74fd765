/* The tree of waiters, against a plain array. */
#include "queue/tree.h"
#include "support/check.h"

#define NODES 1024

static struct tree_node nodes[NODES];
static bool is_member[NODES];

static bool is_before(const struct tree_node *node, int64_t key, int64_t order)
{
    return node->key < key || (node->key == key && node->order < order);
}

static const struct tree_node *first_member_from(int64_t key, int64_t order)
{
    const struct tree_node *first = NULL;
    for (int i = 0; i < NODES; i++)
        if (is_member[i] && !is_before(&nodes[i], key, order) &&
            (!first || is_before(&nodes[i], first->key, first->order)))
            first = &nodes[i];
    return first;
}

static int64_t random_key(uint64_t *seed)
{
    static const int64_t keys[] = {INT64_MIN, -1, 0, 1, 2, INT64_C(1) << 32, INT64_MAX};
    return keys[random_below(seed, COUNT_OF(keys))];
}

TEST(a_search_finds_the_first_node_that_is_not_before_it)
{
    uint64_t seed = 1;
    for (int size = 1; size <= NODES; size *= 4) {
        struct tree_node *root = NULL;
        for (int step = 0; step < 2000 * effort(); step++) {
            int i = (int)random_below(&seed, (uint32_t)size);
            if (is_member[i]) {
                dq_tree_remove(&root, &nodes[i]);
            } else {
                /* It keeps its old links, as a taker that is given a new alarm does. */
                nodes[i].key = random_key(&seed);
                nodes[i].order = i - size / 2;
                dq_tree_add(&root, &nodes[i]);
            }
            is_member[i] = !is_member[i];
            int64_t key = random_key(&seed);
            int64_t order = (int)random_below(&seed, (uint32_t)size + 2) - size / 2 - 1;
            assert_ptr_equal(dq_tree_from(root, key, order), first_member_from(key, order));
        }
        for (int i = 0; i < size; i++) {
            if (is_member[i])
                dq_tree_remove(&root, &nodes[i]);
            is_member[i] = false;
        }
        assert_null(root);
    }
}

static int depth_of(const struct tree_node *root, const struct tree_node *node)
{
    int depth = 1;
    for (; root != node; depth++)
        root = root->children[is_before(root, node->key, node->order)];
    return depth;
}

/* Random priorities give a mean depth of about 2 ln(size), which is 14 here. */
static void assert_shallow(const struct tree_node *root)
{
    int total = 0;
    for (int i = 0; i < NODES; i++)
        total += depth_of(root, &nodes[i]);
    assert_in_range(total / NODES, 1, 20);
}

/* A tree may hold only one arrival in every `stride`. Once it is full, the oldest leaves first. */
TEST_TWICE(it_stays_shallow_when_waiters_come_in_order, rising, falling)
{
    for (int64_t stride = 1; stride < 100; stride++) {
        struct tree_node *root = NULL;
        for (int i = 0; i < 2 * NODES; i++) {
            struct tree_node *node = &nodes[i % NODES];
            if (i >= NODES)
                dq_tree_remove(&root, node);
            node->key = 0;
            node->order = (variant == 1 ? i : -i) * stride;
            dq_tree_add(&root, node);
        }
        assert_shallow(root);
    }
}
