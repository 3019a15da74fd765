/* dq::timer with a function for each start, on one thread. */
#include "check.hpp"

#include <array>
#include <string>

static_assert(!std::is_move_constructible_v<dq::timer>);

static uint64_t items_in(const dq::timers &timers)
{
    delayq_stats stats{};
    delayq_get_stats(timers.native_handle(), &stats);
    return stats.pending + stats.held;
}

TEST(timers_run_once_in_order_and_never_early)
{
    dq::timers timers(manual());
    dq::timer a(timers), b(timers), c(timers);
    std::string order;
    REQUIRE(!a.cancel() && !a.reschedule(1s));
    REQUIRE(c.start(2s, [&] { order += 'c'; }) && a.start(1s, [&] { order += 'a'; }));
    REQUIRE(b.start(dq::time_point(1s), [&, kept = probe_of(timers)] { order += 'b'; }));
    REQUIRE(after(timers, 1s - 1ns) == 0 && probe::alive == 1);
    REQUIRE(after(timers, 1ns) == 2 && order == "ab" && probe::alive == 0);
    REQUIRE(!a.cancel() && !b.reschedule(1s));
    REQUIRE(after(timers, 1h) == 1 && order == "abc" && items_in(timers) == 0);
}

TEST(cancel_start_and_the_destructor_each_destroy_the_function_unrun)
{
    dq::timers timers(manual(0, 1));
    std::optional<dq::timer> timer(std::in_place, timers);
    auto unwanted = [&] { return [kept = probe_of(timers)] { REQUIRE(false); }; };
    timer->start(0s, unwanted());
    REQUIRE(timer->cancel() && probe::alive == 0 && !timer->cancel() && after(timers, 1s) == 0);
    timer->repeat(1s, unwanted());
    timer->start(1s, [] {});
    REQUIRE(probe::alive == 0 && after(timers, 1s) == 1 && after(timers, 1s) == 0);
    timer->start(0s, unwanted());
    timer.reset();
    REQUIRE(probe::alive == 0 && items_in(timers) == 0);
}

TEST(reschedule_keeps_the_function_unless_it_is_running)
{
    dq::timers timers(manual());
    dq::timer timer(timers);
    timer.start(1s, [&] { REQUIRE(!timer.reschedule(1s) && !timer.cancel()); });
    REQUIRE(timer.reschedule(3s) && after(timers, 2s) == 0);
    REQUIRE(timer.reschedule(0s) && after(timers, 0s) == 1 && after(timers, 1h) == 0);
}

TEST(repeat_keeps_its_beat_and_its_state_and_skips_missed_ticks)
{
    dq::timers timers(manual());
    dq::timer timer(timers);
    timer.repeat(10s, [&, runs = 0, kept = probe_of(timers)]() mutable {
        REQUIRE(!timer.reschedule(1h));
        if (++runs == 5)
            REQUIRE(timer.cancel() && !timer.cancel() && probe::alive == 1);
    });
    REQUIRE(error_of([&] { timer.repeat(0s, [] {}); }) == EINVAL);
    REQUIRE(after(timers, 9s) == 0 && after(timers, 4s) == 1 && after(timers, 7s) == 1);
    REQUIRE(after(timers, 35s) == 1 && after(timers, 4s) == 0);
    REQUIRE(timer.reschedule(3s) && after(timers, 2s) == 0 && after(timers, 1s) == 1);
    REQUIRE(after(timers, 9s) == 0 && after(timers, 1s) == 1);
    REQUIRE(probe::alive == 0 && items_in(timers) == 0);
}

TEST(a_repeated_function_keeps_its_state_whatever_its_size)
{
    dq::timers timers(manual());
    dq::timer small(timers), large(timers), plain(timers);
    static int total;
    small.repeat(1s, [runs = 0]() mutable { return total += ++runs; });
    large.repeat(1s, [runs = std::array<int, 32>{}]() mutable { total += 10 * ++runs.back(); });
    plain.repeat(
        1s, *+[] { total += 100; });
    REQUIRE(after(timers, 1s) == 3 && after(timers, 1s) == 3 && total == 233);
}

TEST(a_function_may_restart_its_own_timer_even_in_a_full_queue)
{
    dq::timers timers(manual(0, 1));
    dq::timer timer(timers);
    int runs = 0;
    timer.repeat(1s, [&, kept = probe_of(timers)] {
        REQUIRE(timer.start(1s, [kept = probe_of(timers)] { REQUIRE(false); }));
        REQUIRE(timer.cancel() && probe::alive == 1);
        REQUIRE(timer.start(1h, [&] { runs++; }) && timer.start(0s) && kept.number == 1);
    });
    REQUIRE(after(timers, 1s) == 1 && runs == 0 && probe::alive == 0);
    REQUIRE(after(timers, 0s) == 1 && runs == 1 && items_in(timers) == 0);
}

TEST(a_function_may_destroy_its_own_timer_and_others_that_are_due)
{
    dq::timers timers(manual());
    auto own = std::make_unique<dq::timer>(timers);
    auto other = std::make_unique<dq::timer>(timers);
    own->repeat(1s, [&, kept = probe_of(timers)] {
        own->start(0s, [] { REQUIRE(false); });
        own.reset();
        other.reset();
        REQUIRE(kept.number == 1);
    });
    other->start(1s, [] { REQUIRE(false); });
    REQUIRE(after(timers, 1s) == 1 && probe::alive == 0 && items_in(timers) == 0);
}

TEST(a_function_may_be_the_last_owner_of_its_timer)
{
    for (int way = 0; way < 5; way++) {
        std::optional<dq::timers> timers(std::in_place, manual());
        auto owned = std::make_shared<dq::timer>(*timers);
        std::weak_ptr<dq::timer> watched = owned;
        dq::timer &timer = *owned;
        timer.start(0s, [last = std::move(owned)] {});
        if (way == 0)
            REQUIRE(timers->dispatch() == 1);
        else if (way == 1)
            REQUIRE(timer.cancel());
        else if (way == 2)
            REQUIRE(!timer.start(0s, [] {}) && items_in(*timers) == 0);
        else if (way == 3)
            timer.close();
        else
            timers.reset();
        REQUIRE(watched.expired());
    }
}

TEST(a_function_may_be_the_last_owner_of_both_its_timer_and_the_timers)
{
    struct client {
        dq::timers timers;
        dq::timer timer{timers};
    };
    auto owned = std::make_shared<client>();
    std::weak_ptr<client> watched = owned;
    dq::timer &timer = owned->timer;
    timer.start(1h, [last = std::move(owned)] {});
    REQUIRE(timer.cancel() && watched.expired());
}

TEST(the_destructor_of_a_function_may_use_timers)
{
    dq::timers timers(manual());
    dq::timer timer(timers), other(timers);
    int runs = 0;
    auto count = [&] { runs++; };

    timer.start(0s, [kept = on_destruction([&] { timer.cancel(), other.start(0s, count); })] {});
    REQUIRE(timer.start(0s, count) && after(timers, 0s) == 2 && runs == 2);

    timer.start(0s, [kept = on_destruction([&] { REQUIRE(timer.start(1s, count)); })] {});
    REQUIRE(after(timers, 0s) == 1 && after(timers, 1s) == 1 && runs == 3);

    timer.start(0s, [kept = on_destruction([&] { REQUIRE(timer.start(0s, count)); })] {});
    REQUIRE(timer.cancel() && items_in(timers) == 0);
}

TEST(an_exception_reaches_the_caller_and_leaves_every_timer_as_it_was)
{
    for (bool by_run : {false, true}) {
        dq::timers timers(manual());
        dq::timer once(timers), ticker(timers), other(timers);
        auto serve = [&] { by_run ? timers.run() : static_cast<void>(timers.dispatch()); };
        auto fail = [&](int number) {
            return [number, kept = probe_of(timers)] {
                throw std::system_error(number, std::generic_category());
            };
        };
        once.start(1s, fail(1));
        ticker.repeat(1s, fail(2));
        other.start(1s, fail(3));
        delayq_advance(timers.native_handle(), DELAYQ_SEC(1));
        REQUIRE(error_of(serve) == 1 && probe::alive == 2 && !once.cancel());
        REQUIRE(error_of(serve) == 2 && error_of(serve) == 3 && probe::alive == 1);
        delayq_advance(timers.native_handle(), DELAYQ_SEC(1));
        REQUIRE(error_of(serve) == 2 && ticker.cancel() && items_in(timers) == 0);
    }
}

TEST(after_close_each_pending_timer_runs_once_more)
{
    dq::timers timers;
    dq::timer once(timers), ticker(timers), never(timers), late(timers);
    int runs = 0;
    once.start(1ms, [&] { runs += !once.start(0s, [] {}); });
    ticker.repeat(1ms, [&, kept = probe_of(timers)] { runs++; });
    never.start(std::chrono::hours::max(), [] { REQUIRE(false); });
    timers.close();
    REQUIRE(!late.start(0s, [kept = probe_of(timers)] {}) && !late.repeat(1s, [] {}));
    REQUIRE(!once.reschedule(1h) && !timers.finished() && is_readable(timers.fd()));
    timers.run();
    REQUIRE(runs == 2 && probe::alive == 0 && timers.finished() && never.cancel());
}

TEST(timers_may_outlive_their_owner)
{
    auto timers = std::make_unique<dq::timers>(manual());
    dq::timer pending(*timers), never(*timers);
    pending.start(0s, [kept = probe_of(*timers)] {});
    never.start(std::chrono::hours::max(), [kept = probe_of(*timers)] {});
    timers.reset();
    REQUIRE(probe::alive == 0 && !pending.cancel() && !never.reschedule(1s));
    REQUIRE(!pending.start(0s, [] {}));
}

TEST(a_function_may_destroy_the_owner)
{
    for (bool by_run : {false, true}) {
        auto timers = std::make_unique<dq::timers>(manual());
        auto timer = std::make_unique<dq::timer>(*timers);
        timer->start(0s, [&] {
            timer->start(1h, [] {});
            timers.reset();
            if (!by_run)
                timer.reset();
        });
        by_run ? timers->run() : static_cast<void>(timers->dispatch());
        REQUIRE(!timers);
    }
}

TEST(timers_work_without_a_lock_and_dispatch_stops_at_its_limit)
{
    dq::timers timers(manual(DELAYQ_SINGLE_THREAD));
    dq::timer first(timers), second(timers);
    std::function<void()> restart = [&] { first.start(0s, restart); };
    restart();
    second.start(0s, [&] { REQUIRE(first.cancel()); });
    REQUIRE(timers.dispatch(1) == 1 && timers.dispatch() == 1 && items_in(timers) == 0);
}
