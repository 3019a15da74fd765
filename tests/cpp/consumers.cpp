/* dispatch, stop tokens and cancelled threads. */
#include "check.hpp"

#include <sys/epoll.h>

TEST(dispatch_passes_what_was_due_when_it_began)
{
    dq::queue<probe> queue(manual());
    offer_probe(queue, 0s, 1);
    dq::id second = offer_probe(queue, 0s, 2);
    offer_probe(queue, 0s, 3);
    int digits = 0;
    auto again = [&](probe &&due) {
        digits = 10 * digits + due.number;
        queue.remove(second);
        queue.offer(0s, std::move(due));
    };
    REQUIRE(is_readable(queue.fd()));
    REQUIRE(queue.dispatch(again) == 2 && digits == 13);
    REQUIRE(queue.dispatch(again, 1) == 1 && digits == 131);
    queue.close();
    REQUIRE(queue.dispatch([kept = probe(queue.native_handle(), 4)](const probe &) {}) == 2);
    REQUIRE(queue.dispatch(again) == 0 && queue.finished());
}

TEST(an_exception_ends_a_dispatch_and_the_rest_stay_queued)
{
    dq::queue<probe> queue(manual());
    int epoll = epoll_create1(0);
    epoll_event event{EPOLLIN | EPOLLET, {}};
    REQUIRE(epoll_ctl(epoll, EPOLL_CTL_ADD, queue.fd(), &event) == 0);
    for (int number = 1; number <= 4; number++)
        offer_probe(queue, 0s, number);
    auto fail = [&](const probe &due) {
        if (due.number == 2)
            queue.close();
        throw std::system_error(due.number, std::generic_category());
    };
    for (int number = 1; number <= 4; number++) {
        REQUIRE(epoll_wait(epoll, &event, 1, 20000) == 1);
        REQUIRE(error_of([&] { queue.dispatch(fail); }) == number);
        REQUIRE(probe::alive == 4 - number);
    }
    close(epoll);
}

TEST(a_dispatch_function_may_dispatch_and_catch_what_that_throws)
{
    dq::queue<int> queue(manual());
    for (int number = 1; number <= 3; number++)
        queue.offer(0s, number);
    auto fail = [](int number) { throw std::system_error(number, std::generic_category()); };
    auto nest = [&](int number) {
        REQUIRE(error_of([&] { queue.dispatch(fail); }) == (number == 1 ? 2 : 0));
    };
    REQUIRE(queue.dispatch(nest) == 2 && queue.empty());
}

/* Runs `work` on a thread that gets cancelled, by itself or by `meanwhile`. */
template <class Work, class Meanwhile> static void expect_cancelled(Work work, Meanwhile meanwhile)
{
    auto run = [](void *arg) -> void * {
        (*static_cast<Work *>(arg))();
        return nullptr;
    };
    pthread_t thread;
    REQUIRE(pthread_create(&thread, nullptr, run, &work) == 0);
    meanwhile(thread);
    void *result = nullptr;
    REQUIRE(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

TEST(a_cancelled_take_runs_destructors_and_takes_nothing)
{
    dq::queue<int> queue(manual());
    queue.offer(1s, 1);
    std::weak_ptr<int> counted;
    expect_cancelled(
        [&] {
            auto on_stack = std::make_shared<int>();
            counted = on_stack;
            queue.take();
        },
        [&](pthread_t thread) {
            await_takers(queue.native_handle(), 1);
            REQUIRE(!counted.expired());
            pthread_cancel(thread);
        });
    REQUIRE(counted.expired() && queue.size() == 1);
}

TEST(cancellation_waits_for_the_end_of_a_dispatch)
{
    dq::queue<int> queue(manual());
    queue.offer(0s, 1);
    queue.offer(0s, 2);
    size_t passed = 0;
    expect_cancelled(
        [&] {
            passed = queue.dispatch([](int) {
                pthread_cancel(pthread_self());
                pthread_testcancel();
            });
            pthread_testcancel();
        },
        [](pthread_t) {});
    REQUIRE(passed == 2);
}

TEST(a_thread_that_is_cancelled_in_a_timers_function_leaves_the_timer_usable)
{
    dq::timers timers(manual());
    dq::timer timer(timers);
    auto counted = std::make_shared<int>();
    timer.start(0s, [counted] {
        pthread_cancel(pthread_self());
        pthread_testcancel();
    });
    expect_cancelled([&] { timers.run(); }, [](pthread_t) {});
    REQUIRE(counted.use_count() == 1 && !timer.cancel());
}

TEST(a_dispatch_function_may_move_the_queue)
{
    dq::hold_queue<int> queue(manual());
    dq::hold_queue<int> elsewhere;
    queue.offer(0s, 1);
    queue.offer(0s, 2);
    auto move_and_retry = [&](dq::held<int> due) {
        if (*due == 1)
            elsewhere = std::move(queue);
        REQUIRE(due.retry(1s));
    };
    REQUIRE(queue.dispatch(move_and_retry) == 2 && elsewhere.size() == 2);
}

#ifdef __cpp_lib_jthread
TEST(a_stop_ends_only_its_own_take_and_leaves_the_values)
{
    dq::queue<int> queue(manual());
    std::jthread other([&](const std::stop_token &stop) { REQUIRE(queue.take(stop) == 1); });
    await_takers(queue.native_handle(), 1);
    std::jthread stopped([&](const std::stop_token &stop) { REQUIRE(!queue.take(stop)); });
    await_takers(queue.native_handle(), 2);
    stopped.request_stop();
    stopped.join();
    queue.offer(0s, 1);
    other.join();

    std::stop_source source;
    REQUIRE(!queue.take_for(1ms, source.get_token()));
    source.request_stop();
    queue.offer(0s, 2);
    REQUIRE(!queue.take(source.get_token()) && !queue.finished());
    REQUIRE(queue.take(std::stop_token()) == 2);
}

TEST(a_stop_that_races_an_offer_loses_nothing)
{
    dq::queue<std::unique_ptr<int>> queue;
    for (int round = 0; round < 300; round++) {
        size_t taken = 0;
        {
            std::jthread worker([&](const std::stop_token &stop) {
                while (queue.take(stop))
                    taken++;
            });
            if (round % 2 == 0)
                await_takers(queue.native_handle(), 1);
            for (int i = 0; i < 3; i++)
                queue.offer(i * 1us, std::make_unique<int>());
            std::this_thread::sleep_for(round % 3 * 1us);
        }
        REQUIRE(taken + queue.clear() == 3);
    }
}
#endif
