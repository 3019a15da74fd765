/* The ways to add a value, and what becomes of one that is refused. */
#include "check.hpp"

#include <string>

TEST(a_failed_offer_gives_the_value_back_and_says_why)
{
    dq::queue<probe> queue(manual(0, 1));
    REQUIRE(queue.try_offer(1s, probe_of(queue)));
    probe refused = probe_of(queue, 2);
    dq::id stored = 7;
    auto expect_refusal = [&](std::errc code, const std::string &message) {
        REQUIRE(!queue.try_offer(1s, std::move(refused)));
        try {
            queue.offer(1s, std::move(refused), stored);
            REQUIRE(false);
        } catch (const std::system_error &error) {
            REQUIRE(error.code() == code && error.what() == message);
        }
    };
    expect_refusal(std::errc::no_space_on_device, "delayq: the queue is full");
    queue.close();
    expect_refusal(std::errc{ESHUTDOWN}, "delayq: the queue is closed");
    REQUIRE(!queue.put(1s, std::move(refused)));
    REQUIRE(refused.number == 2 && probe::alive == 2 && stored == 7);
}

TEST(a_refused_value_that_cannot_be_assigned_stays_with_the_caller_too)
{
    auto lambda = [kept = std::make_unique<int>(1)] { return kept ? *kept : 0; };
    dq::queue<decltype(lambda)> lambdas;
    lambdas.close();
    REQUIRE(!lambdas.try_offer(0s, std::move(lambda)) && lambda() == 1);

    /* Moving it copies the key, which may throw. */
    struct entry {
        const std::string key;
        std::shared_ptr<int> count;
    } value{"key", std::make_shared<int>()};
    dq::queue<entry> entries;
    entries.close();
    REQUIRE(!entries.try_offer(0s, std::move(value)) && value.count.use_count() == 1);
}

TEST(a_value_is_not_copied_just_because_it_claims_that_it_can_be)
{
    struct order {
        const std::string key;
        std::vector<std::unique_ptr<int>> parts;
    } value{"key", {}};
    value.parts.push_back(std::make_unique<int>(7));
    dq::hold_queue<order> orders;
    orders.offer(0s, std::move(value));
    order back = orders.take()->finish();
    orders.close();
    REQUIRE(!orders.try_offer(0s, std::move(back)) && back.key == "key" && *back.parts.at(0) == 7);
}

TEST(an_offer_that_finds_no_memory_asks_for_none_to_give_the_value_back)
{
    struct needy {
        needy() = default;
        needy(const needy &other) : copies(other.copies + 1)
        {
            if (copies > 1)
                throw std::bad_alloc();
        }
        const int copies = 0;
    };
    dq::queue<needy> queue;
    next_offer_error = ENOMEM;
    REQUIRE(error_of([&] { queue.offer(0s, needy()); }) == ENOMEM);
}

TEST(a_refused_base_of_a_derived_object_leaves_that_whole)
{
    struct base {
        virtual int kind() const
        {
            return 1;
        }
        const int key = 0;
        std::shared_ptr<int> count = std::make_shared<int>();
    };
    struct derived : base {
        int kind() const override
        {
            return 2;
        }
    } value;
    base &part = value;
    dq::queue<base> queue;
    queue.close();
    REQUIRE(!queue.try_offer(0s, std::move(part)) && part.kind() == 2 && part.count);
}

TEST(a_lambda_can_be_a_value)
{
    dq::queue<int> other;
    auto lambda = [kept = probe_of(other)] { return kept.number; };
    dq::queue<decltype(lambda)> queue;
    queue.offer(0s, std::move(lambda));
    REQUIRE(queue.take().value()() == 1);
}

TEST(an_lvalue_is_copied)
{
    dq::queue<std::string> queue;
    std::string text(100, 'x');
    dq::id stored = 0;
    queue.offer(0s, text);
    queue.offer(0s, text, stored);
    REQUIRE(queue.try_offer(0s, text) && queue.put(0s, text) && queue.remove(stored) == text);
    queue.offer(0s, "literal");
    REQUIRE(text.size() == 100 && queue.take() == text && queue.take() == text);
    REQUIRE(queue.take() == text && queue.take() == "literal");
}

TEST(the_id_is_stored_before_a_worker_can_free_its_place)
{
    dq::hold_queue<std::unique_ptr<dq::id>> queue;
    auto frame = std::make_unique<dq::id>();
    dq::id &place = *frame;
    after_next_offer = [&] {
        auto guard = queue.take();
        REQUIRE(***guard == guard->id());
    };
    queue.offer(0s, std::move(frame), place);
    REQUIRE(!after_next_offer);
}

static void await_full(delayq *queue, uint64_t count)
{
    for (delayq_stats stats{}; stats.full < count; delayq_get_stats(queue, &stats))
        std::this_thread::sleep_for(100us);
}

TEST(put_waits_for_room_or_for_close)
{
    dq::queue<int> queue(manual(0, 1));
    queue.offer(0s, 1);
    std::thread producer([&] { REQUIRE(queue.put(0s, 2) && !queue.put(0s, 3)); });
    await_full(queue.native_handle(), 1);
    REQUIRE(queue.take() == 1);
    await_full(queue.native_handle(), 2);
    queue.close();
    producer.join();
    REQUIRE(queue.take() == 2 && !queue.take());
}

#ifdef __cpp_lib_jthread
TEST(a_stop_ends_a_put_and_the_value_stays_with_the_caller)
{
    dq::queue<std::shared_ptr<int>> queue(manual(0, 1));
    auto value = std::make_shared<int>();
    REQUIRE(queue.put(0s, value, std::stop_token()));
    {
        std::jthread producer(
            [&](const std::stop_token &stop) { REQUIRE(!queue.put(0s, std::move(value), stop)); });
        await_full(queue.native_handle(), 1);
    }
    REQUIRE(value.use_count() == 2);
}
#endif
