/* dq::hold_queue and its guard: exactly one party destroys each value. */
#include "check.hpp"

static_assert(!std::is_copy_constructible_v<dq::held<int>>);

TEST(the_guard_destroys_a_value_that_is_not_pending_again)
{
    dq::hold_queue<probe> queue(manual());
    dq::id id = offer_probe(queue, -1s, 1);
    auto guard = queue.take();
    REQUIRE((*guard)->number == 1 && guard->id() == id && guard->deadline() == queue.now() - 1s);
    REQUIRE(probe::alive == 1 && queue.empty());
    guard.reset();
    REQUIRE(probe::alive == 0 && !queue.remove(id) && !queue.cancel(id));
}

TEST(repeat_retry_and_reschedule_keep_the_value_and_its_id)
{
    dq::hold_queue<probe> queue(manual());
    dq::id id = offer_probe(queue, -1s, 1);
    REQUIRE(queue.take()->repeat(3s) && !queue.poll());
    delayq_advance(queue.native_handle(), DELAYQ_SEC(2));
    REQUIRE(queue.poll().value().retry(0s));
    {
        auto guard = queue.take();
        (*guard)->number = 2;
        REQUIRE(queue.reschedule(id, 0s) && guard->retry(1h) && guard->repeat(1h));
        REQUIRE(error_of([&] { guard->repeat(0s); }) == EINVAL && !queue.poll());
    }
    REQUIRE(queue.poll().value().retry(1h));
    REQUIRE(queue.remove(id).value().number == 2);
}

TEST(a_retry_yields_to_a_reschedule_and_to_an_earlier_hasten)
{
    dq::hold_queue<int> queue(manual());
    dq::id id = queue.offer(0s, 1);
    auto delay_after = [&](auto meanwhile) {
        queue.hasten(id, 0s);
        {
            auto guard = queue.take();
            meanwhile();
            REQUIRE(guard->retry(2s) && **guard == 1 && queue.empty());
        }
        delayq_item item{};
        REQUIRE(delayq_get(queue.native_handle(), id, &item) == DELAYQ_PENDING);
        return std::chrono::nanoseconds(item.deadline);
    };
    REQUIRE(delay_after([] {}) == 2s && delay_after([&] { queue.reschedule(id, 1h); }) == 1h);
    REQUIRE(delay_after([&] { queue.hasten(id, 1s); }) == 1s);
    REQUIRE(delay_after([&] { queue.hasten(id, 1h); }) == 2s);
}

TEST(finish_ends_the_job_whatever_was_asked)
{
    for (int way = 0; way < 4; way++) {
        dq::hold_queue<probe> queue(manual());
        dq::id id = offer_probe(queue, 0s, 7);
        auto guard = queue.take();
        if (way == 1)
            REQUIRE(queue.reschedule(id, 0s) && guard->retry(0s));
        else if (way == 2)
            queue.remove(id);
        else if (way == 3)
            queue.close();
        REQUIRE(guard->finish().number == 7);
        REQUIRE(probe::alive == 0 && queue.empty() && !guard->cancelled() && !queue.cancel(id));
        REQUIRE(error_of([&] { guard->finish(); }) == EINVAL && !guard->done());
    }
}

TEST(a_cancel_that_waits_for_a_job_which_is_finished_gets_nothing)
{
    dq::hold_queue<probe> queue(manual());
    dq::id id = offer_probe(queue, 0s, 1);
    std::thread worker([guard = queue.take()]() mutable {
        while (!guard->cancelled())
            std::this_thread::sleep_for(100us);
        REQUIRE(guard->finish().number == 1);
    });
    REQUIRE(!queue.cancel(id));
    worker.join();
}

TEST(a_worker_ends_a_job_without_the_lock_that_producers_queue_for)
{
    dq::hold_queue<std::shared_ptr<int>> queue(manual());
    for (int i = 0; i < 3; i++)
        queue.offer(0s, nullptr);
    before_next_lock = [] { REQUIRE(false); };
    REQUIRE(queue.take()->retry(0s) && queue.take()->done() && !queue.take()->finish());
    queue.take();
    before_next_lock = nullptr;
}

TEST(a_move_that_throws_as_a_hold_ends_reaches_the_caller)
{
    struct fragile {
        fragile() = default;
        /* NOLINTNEXTLINE(performance-noexcept-move-constructor) */
        fragile(fragile &&other) : moved(true)
        {
            if (other.moved)
                throw std::system_error(EIO, std::generic_category());
        }
        bool moved = false;
        probe counted{nullptr, 1};
    };
    dq::hold_queue<fragile> queue;
    dq::id id = queue.offer(0s, fragile());
    REQUIRE(error_of([&] { queue.take()->finish(); }) == EIO && probe::alive == 0);
    std::thread([&] { REQUIRE(!queue.cancel(id)); }).join();
}

TEST(flush_waits_for_every_job_and_its_retries)
{
    dq::hold_queue<int> queue;
    std::atomic<int> finished = 0;
    for (int i = 0; i < 20; i++)
        queue.offer(1ms, 0);
    queue.offer(std::chrono::hours::max(), 0);
    auto work = [&] {
        while (auto job = queue.take())
            ++**job < 3 ? void((*job).retry(1ms)) : void(finished++);
    };
    std::thread workers[] = {std::thread(work), std::thread(work)};
    queue.flush();
    REQUIRE(finished == 20 && queue.size() == 1);
    queue.close();
    for (std::thread &worker : workers)
        worker.join();
}

#ifdef __cpp_lib_jthread
TEST(a_stop_ends_a_flush)
{
    dq::hold_queue<int> queue(manual());
    REQUIRE(queue.flush(std::stop_token()));
    queue.offer(1h, 1);
    std::jthread flusher([&](const std::stop_token &stop) { REQUIRE(!queue.flush(stop)); });
    linger();
}
#endif

TEST(remove_clear_and_close_leave_a_held_value_to_its_guard)
{
    for (int way = 0; way < 3; way++) {
        dq::hold_queue<probe> queue(manual());
        dq::id id = offer_probe(queue, 0s, 1);
        auto guard = queue.take();
        if (way == 0)
            REQUIRE(guard->retry(1s) && !queue.remove(id));
        else if (way == 1)
            REQUIRE(guard->retry(1s) && queue.clear() == 0);
        else
            queue.close();
        REQUIRE(probe::alive == 1 && !guard->retry(1s) && !guard->repeat(1s));
        REQUIRE(guard->cancelled() == (way < 2));
        guard.reset();
        REQUIRE(probe::alive == 0);
    }
}

TEST(cancel_waits_for_the_guard_and_gets_the_value)
{
    dq::hold_queue<probe> queue(manual());
    dq::id id = offer_probe(queue, 0s, 1);
    std::thread worker([guard = queue.take()]() mutable {
        while (guard->retry(1s))
            std::this_thread::sleep_for(100us);
        (*guard)->number = 2;
        guard.reset();
    });
    REQUIRE(queue.cancel(id).value().number == 2);
    worker.join();
}

TEST(a_single_thread_queue_can_remove_a_held_item_but_not_wait_for_it)
{
    dq::hold_queue<int> queue(manual(DELAYQ_SINGLE_THREAD));
    dq::id id = queue.offer(0s, 1);
    auto guard = queue.take();
    REQUIRE(error_of([&] { queue.cancel(id); }) == EDEADLK && guard->retry(1s));
    REQUIRE(!queue.remove(id) && !guard->retry(1s));
}

TEST(cancel_in_the_items_own_dispatch_function_throws_and_changes_nothing)
{
    dq::hold_queue<int> queue(manual());
    dq::id id = queue.offer(0s, 1);
    auto cancel_own = [&](dq::held<int> due) {
        REQUIRE(error_of([&] { queue.cancel(id); }) == EDEADLK && due.retry(1s));
        REQUIRE(!due.done() && queue.cancel(id) == 1);
    };
    REQUIRE(queue.dispatch(cancel_own) == 1 && queue.empty());
}

TEST(a_guard_may_leave_a_dispatch_and_outlast_a_move_of_the_queue)
{
    dq::hold_queue<probe> queue(manual());
    for (int number = 1; number <= 3; number++)
        offer_probe(queue, 0s, number);
    std::vector<dq::held<probe>> kept;
    auto keep = [&](dq::held<probe> due) {
        if (due->number == 3)
            throw std::system_error(EIO, std::generic_category());
        kept.push_back(std::move(due));
    };
    REQUIRE(error_of([&] { queue.dispatch(keep); }) == EIO && probe::alive == 2);
    dq::hold_queue<probe> moved(std::move(queue));
    kept[0] = std::move(kept[1]);
    REQUIRE(probe::alive == 1 && kept[0]->number == 2);
    kept.clear();
}

TEST(under_racing_workers_each_value_is_destroyed_once)
{
    auto counted = std::make_shared<int>();
    dq::hold_queue<std::shared_ptr<int>> queue;
    auto work = [&] {
        while (auto guard = queue.take()) {
            REQUIRE(**guard == counted);
            if (guard->id() % 3 != 0)
                guard->retry(0s);
        }
    };
    std::thread workers[] = {std::thread(work), std::thread(work)};
    for (int round = 0; round < 100; round++) {
        dq::id ids[] = {queue.offer(0s, counted), queue.offer(0s, counted),
                        queue.offer(0s, counted)};
        std::this_thread::sleep_for(round % 2 * 1us);
        queue.cancel(ids[round % 3]);
        queue.remove(ids[(round + 1) % 3]);
        if (round % 4 == 0)
            queue.clear();
    }
    queue.close();
    for (std::thread &worker : workers)
        worker.join();
    REQUIRE(counted.use_count() == 1);
}

TEST(done_gives_the_value_only_if_the_item_has_left)
{
    dq::hold_queue<probe> queue(manual());
    dq::id id = offer_probe(queue, 0s, 1);
    auto guard = queue.take();
    /* An idle timeout: the connection speaks just as it fires. */
    REQUIRE(queue.reschedule(id, 0s) && !guard->done() && queue.size() == 1);
    REQUIRE(!guard->done() && error_of([&] { (*guard)->number++; }) == EINVAL);
    REQUIRE(error_of([&] { guard->retry(1s); }) == EINVAL && guard->id() == id);

    guard = queue.take();
    queue.close();
    REQUIRE(!guard->retry(1s) && guard->done().value().number == 1);
    REQUIRE(probe::alive == 0);
}

TEST(a_guard_may_outlive_its_queue)
{
    std::optional<dq::hold_queue<probe>> queue(std::in_place);
    offer_probe(*queue, 0s, 1);
    auto guard = queue->take();
    REQUIRE(guard->retry(1s));
    queue.reset();
    REQUIRE((*guard)->number == 1 && !guard->retry(1s));
    (*guard)->queue = nullptr;
}

TEST(cancel_waits_for_a_value_that_another_thread_is_destroying)
{
    for (bool by_clear : {false, true}) {
        std::atomic<int> stage = 0;
        bool destroyed = false;
        auto value = on_destruction([&] { stage = 1, linger(), destroyed = true; });
        dq::hold_queue<decltype(value)> queue;
        dq::id id = queue.offer(0s, std::move(value));
        std::thread other([&] { by_clear ? queue.clear() : queue.take().has_value(); });
        await(stage, 1);
        REQUIRE(!queue.cancel(id) && destroyed);
        other.join();
    }
}

TEST(cancel_does_not_wait_for_other_values_nor_in_the_values_own_destructor)
{
    dq::hold_queue<std::shared_ptr<const char>> queue;
    std::atomic<int> stage = 0;
    dq::id gone = queue.offer(0s, nullptr);
    queue.remove(gone);
    dq::id own = 0;
    auto last_words = [&] {
        REQUIRE(!queue.cancel(own));
        stage = 1;
        await(stage, 2);
    };
    queue.offer(0s, on_destruction(last_words), own);
    std::thread worker([&] { queue.take(); });
    await(stage, 1);
    REQUIRE(!queue.cancel(gone));
    stage = 2;
    worker.join();
}
