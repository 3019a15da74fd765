/* Who owns a dq::queue's values, and where they are destroyed. */
#include "check.hpp"

static_assert(!std::is_copy_constructible_v<dq::queue<int>>);
static_assert(std::is_nothrow_move_constructible_v<dq::queue<probe>>);
static_assert(std::is_nothrow_move_assignable_v<dq::queue<probe>>);
static_assert(std::is_same_v<decltype(dq::queue<probe>().take()), std::optional<probe>>);

TEST(values_leave_in_order_by_every_way_out)
{
    dq::queue<probe> queue(manual());
    dq::id fourth = offer_probe(queue, 1h, 4);
    offer_probe(queue, 3s, 3);
    offer_probe(queue, 1s, 1);
    offer_probe(queue, 1s, 2);
    REQUIRE(probe::alive == 4 && std::as_const(queue).size() == 4);
    REQUIRE(!queue.poll() && !queue.take_for(1ms) && !queue.take_for(-1h) && !queue.finished());
    delayq_advance(queue.native_handle(), DELAYQ_SEC(3));
    REQUIRE(queue.take().value().number == 1);
    REQUIRE(queue.poll().value().number == 2);
    REQUIRE(queue.take_for(0s).value().number == 3);
    REQUIRE(queue.remove(fourth).value().number == 4);
    REQUIRE(!queue.remove(fourth) && !queue.reschedule(fourth, 1s) && !queue.hasten(fourth, 1s));
    REQUIRE(probe::alive == 0 && queue.empty());
}

TEST(reschedule_moves_either_way_and_hasten_only_earlier)
{
    dq::queue<int> queue(manual());
    dq::id id = queue.offer(0s, 7);
    REQUIRE(queue.hasten(id, 1s) && queue.poll() == 7);
    id = queue.offer(0s, 8);
    REQUIRE(queue.reschedule(id, 1s) && !queue.poll());
    REQUIRE(queue.hasten(id, queue.now()) && queue.poll() == 8);
}

TEST(a_closed_queue_delivers_what_is_left_and_is_then_finished)
{
    dq::queue<probe> queue(manual());
    offer_probe(queue, 0s, 1);
    dq::id never = offer_probe(queue, std::chrono::seconds::max(), 2);
    queue.close();
    REQUIRE(!queue.reschedule(never, 1s) && !queue.hasten(never, 1s));
    REQUIRE(queue.take() && !queue.finished());
    REQUIRE(!queue.take() && queue.finished() && !queue.poll());
}

TEST(remove_earliest_hands_over_what_is_pending_due_or_not)
{
    dq::hold_queue<probe> queue(manual());
    offer_probe(queue, std::chrono::hours::max(), 3);
    offer_probe(queue, 1h, 2);
    offer_probe(queue, 0s, 1);
    auto guard = queue.take();
    queue.close();
    REQUIRE(queue.remove_earliest().value().number == 2);
    REQUIRE(queue.remove_earliest().value().number == 3 && !queue.remove_earliest());
}

TEST(a_throwing_move_leaks_nothing)
{
    struct fragile {
        explicit fragile(int moves) : moves_left(moves)
        {
        }
        /* NOLINTNEXTLINE(performance-noexcept-move-constructor) */
        fragile(fragile &&other) : moves_left(other.moves_left - 1)
        {
            if (moves_left < 0)
                throw std::system_error(EIO, std::generic_category());
        }
        int moves_left;
        probe counted{nullptr, 1};
    };
    dq::queue<fragile> queue;
    REQUIRE(error_of([&] { queue.offer(0s, fragile(0)); }) == EIO && queue.empty());
    queue.offer(0s, fragile(1));
    REQUIRE(error_of([&] { queue.take(); }) == EIO && probe::alive == 0);
}

TEST(clear_destroys_every_value)
{
    dq::queue<probe> queue(manual());
    for (int i = 0; i < 5; i++)
        offer_probe(queue, i * 1s, i);
    REQUIRE(queue.clear() == 5 && probe::alive == 0 && queue.empty());
}

namespace
{

/* As it dies it offers a shorter chain. */
struct chain {
    dq::queue<std::shared_ptr<chain>> *queue;
    int *links_left;

    ~chain()
    {
        if (--*links_left > 0)
            queue->offer(1h, std::shared_ptr<chain>(new chain{queue, links_left}));
    }
};

} // namespace

TEST(a_destructor_may_offer_in_clear_assignment_and_destruction)
{
    int left = 4;
    {
        dq::queue<std::shared_ptr<chain>> queue;
        queue.offer(1h, std::shared_ptr<chain>(new chain{&queue, &left}));
        REQUIRE(queue.clear() == 1 && left == 3 && queue.size() == 1);
        queue = {};
        REQUIRE(left == 0 && queue.empty());
        left = 3;
        queue.offer(1h, std::shared_ptr<chain>(new chain{&queue, &left}));
    }
    REQUIRE(left == 0);
}

TEST(a_value_may_be_the_last_owner_of_its_queue)
{
    auto owned = std::make_shared<dq::hold_queue<std::shared_ptr<void>>>();
    std::weak_ptr<void> watched = owned;
    auto &queue = *owned;
    queue.offer(1h, owned);
    queue.offer(1h, std::move(owned));
    REQUIRE(queue.clear() == 2 && watched.expired());
}

TEST(a_moved_queue_keeps_its_values_ids_and_descriptor)
{
    dq::queue<probe> first(manual());
    dq::id id = offer_probe(first, 1s, 1);
    int fd = std::as_const(first).fd();
    dq::queue<probe> second(std::move(first));
    REQUIRE(first.empty() && error_of([&] { offer_probe(first, 1s, 2); }) == EINVAL);
    REQUIRE(!first.finished() && first.clear() == 0 && error_of([&] { first.take(); }) == EINVAL);
    first.close();
    first = std::move(second);
    std::swap(first, first);
    REQUIRE(first.fd() == fd && first.remove(id).value().number == 1);
}

TEST(bad_options_throw)
{
    REQUIRE(error_of([] { dq::queue<int> queue(manual(1U << 30)); }) == EINVAL);
    REQUIRE(error_of([] { dq::queue<int> queue(manual(DELAYQ_HOLD)); }) == EINVAL);
}
