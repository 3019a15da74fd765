/* dq::timer with a function for life, and the members that take none, on one thread. */
#include "check.hpp"

#include <cstring>
#include <string>
#include <typeinfo>

TEST(a_start_sets_the_next_run_in_any_state)
{
    dq::timers timers(manual());
    int runs = 0;
    dq::timer timer(timers, [&, kept = probe_of(timers)] {
        REQUIRE(!timer.pending() && !timer.reschedule(1s) && timers.size() == 0);
        if (++runs == 1)
            REQUIRE(timer.start(1s) && timer.pending() && timer.deadline() == timers.now() + 1s);
    });
    REQUIRE(!timer.pending() && timer.deadline() == dq::time_point::max() && !timer.reschedule(1s));
    REQUIRE(timer.start(5s) && timer.start(9s) && timer.deadline() == dq::time_point(9s));
    REQUIRE(timer.start(dq::time_point(2s)) && timers.size() == 1 && after(timers, 2s - 1ns) == 0);
    REQUIRE(after(timers, 1ns) == 1 && timers.now() == dq::time_point(2s));
    REQUIRE(after(timers, 1s) == 1 && after(timers, 1h) == 0 && runs == 2 && probe::alive == 1);
}

TEST(repeat_has_a_first_time_and_a_start_ends_it)
{
    dq::timers timers(manual());
    dq::timer fixed(timers, [] {}), given(timers);
    given.start(1h, [] {});
    for (dq::timer *timer : {&fixed, &given}) {
        REQUIRE(timer->repeat(10s) && after(timers, 9s) == 0 && after(timers, 1s) == 1);
        REQUIRE(timer->repeat(timers.now() + 1s, 5s) && after(timers, 1s) == 1);
        REQUIRE(timer->reschedule(6s) && after(timers, 5s) == 0 && after(timers, 1s) == 1);
        REQUIRE(timer->reschedule(1s) && after(timers, 1s) == 1);
        REQUIRE(error_of([&] { timer->repeat(1s, 0s); }) == EINVAL);
        REQUIRE(error_of([&] { timer->repeat(-1s); }) == EINVAL);
        REQUIRE(timer->deadline() == timers.now() + 5s && timer->repeat(1ns));
        REQUIRE(timer->start(7s) && after(timers, 7s) == 1 && !timer->pending());
    }
}

TEST(stop_cancel_and_close_leave_the_constructors_function)
{
    dq::timers timers(manual());
    std::optional<dq::timer> timer(std::in_place, timers, [kept = probe_of(timers)] {});
    REQUIRE(!timer->stop() && timer->start(0s) && timer->stop() && !timer->stop());
    REQUIRE(after(timers, 1s) == 0 && timer->start(0s) && timer->cancel() && !timer->cancel());
    REQUIRE(timer->start(0s) && after(timers, 0s) == 1);
    timer->start(0s, [kept = probe_of(timers)] {});
    timer->close();
    timer->close();
    REQUIRE(!timer->start(0s) && !timer->repeat(1s) && !timer->start(0s, [] {}));
    REQUIRE(!timer->reschedule(0s) && !timer->stop() && !timer->cancel() && !timer->pending());
    REQUIRE(timer->deadline() == dq::time_point::max());
    REQUIRE(after(timers, 1s) == 0 && probe::alive == 1);
    timer.reset();
    REQUIRE(probe::alive == 0);
}

TEST(a_timer_that_is_closing_takes_no_function)
{
    dq::timers timers(manual());
    dq::timer timer(timers, [] {});
    before_next_close = [&] {
        timer.start(1s);
        REQUIRE(!timer.start(1s, [] {}));
    };
    timer.close();
    REQUIRE(!before_next_close && !timer.pending());
}

TEST(an_idle_timer_is_cancelled_with_no_wait)
{
    dq::timers timers(manual());
    dq::timer timer(timers);
    before_next_wait = [] { REQUIRE(false); };
    for (int i = 0; i < 2; i++)
        REQUIRE(timer.start(1s, [kept = probe_of(timers)] {}) && timer.cancel());
    before_next_wait = nullptr;
}

TEST(a_given_function_stands_in_until_it_has_no_run_to_come)
{
    dq::timers timers(manual());
    std::string order;
    dq::timer timer(timers, [&] { order += 'f'; });
    timer.start(1s, [&, kept = probe_of(timers)] {
        order += 'g';
        if (order == "g")
            timer.start(1s);
    });
    REQUIRE(timer.stop() && timer.start(0s) && after(timers, 0s) == 1 && probe::alive == 1);
    REQUIRE(after(timers, 1s) == 1 && probe::alive == 0);
    REQUIRE(timer.start(0s) && after(timers, 0s) == 1 && order == "ggf");

    timer.repeat(1s, [&, kept = probe_of(timers)] { REQUIRE(timer.cancel() && timer.start(1s)); });
    REQUIRE(after(timers, 1s) == 1 && probe::alive == 0);
    REQUIRE(after(timers, 1s) == 1 && order == "ggff");
}

TEST(a_timer_with_no_function_does_not_start)
{
    dq::timers timers(manual());
    dq::timer timer(timers);
    REQUIRE(!timer.start(0s) && !timer.repeat(1s));
    REQUIRE(timer.start(0s, [] {}) && timer.stop() && timer.start(0s) && after(timers, 0s) == 1);
    REQUIRE(!timer.start(0s));
    timer.start(0s, [kept = probe_of(timers)] {});
    REQUIRE(timer.stop() && probe::alive == 1 && !timer.cancel() && probe::alive == 0);
    REQUIRE(!timer.start(0s) && !timer.pending());

    timer.start(0s, [&] {
        timer.start(1s, [kept = probe_of(timers)] {});
        timer.stop();
    });
    REQUIRE(after(timers, 0s) == 1 && probe::alive == 0 && !timer.start(0s));
}

TEST(a_timer_keeps_its_room_from_birth_to_close)
{
    dq::timers timers(manual(0, 1));
    dq::timer ticker(timers, [] {});
    auto another = [&] { dq::timer other(timers, [kept = probe_of(timers)] {}); };
    REQUIRE(error_of(another) == ENOSPC && error_of([&] { dq::timer{timers}; }) == ENOSPC);
    ticker.start(1h, [] {});
    REQUIRE(ticker.repeat(1s) && after(timers, 1s) == 1 && after(timers, 1s) == 1);
    ticker.close();
    REQUIRE(error_of(another) == 0);
}

TEST(the_constructors_function_outlives_a_run_that_destroys_its_timer)
{
    dq::timers timers(manual());
    std::unique_ptr<dq::timer> timer;
    timer = std::make_unique<dq::timer>(timers, [&, kept = probe_of(timers)] {
        timer.reset();
        REQUIRE(probe::alive == 1 && kept.number == 1);
    });
    timer->repeat(1s);
    REQUIRE(after(timers, 1s) == 1 && probe::alive == 0 && after(timers, 1s) == 0);
}

TEST(the_owners_destructor_destroys_functions_that_own_their_timers)
{
    for (int way = 0; way < 6; way++) {
        auto timers = std::make_unique<dq::timers>(manual());
        dq::timer before(*timers);
        auto owned = std::make_shared<std::optional<dq::timer>>();
        std::weak_ptr<void> watched = owned;
        dq::timer &timer = owned->emplace(*timers, [&, owned] {
            if (way == 4)
                (*owned)->start(1h, [owned] {});
            timers.reset();
            REQUIRE(!watched.expired());
        });
        dq::timer later(*timers, [kept = probe_of(*timers)] {});
        if (way == 1 || way == 2)
            timer.start(1h, [owned] {});
        else if (way == 5)
            timer.repeat(1s, [&, owned] { timers.reset(); });
        else
            timer.repeat(1s);
        owned.reset();
        if (way == 2)
            timers->stop();
        if (way >= 3)
            after(*timers, 1s);
        timers.reset();
        REQUIRE(watched.expired() && probe::alive == 0 && !later.start(0s));
    }
}

TEST(the_owner_finds_every_open_timer_whichever_has_gone)
{
    for (size_t gone = 0; gone < 3; gone++) {
        auto timers = std::make_unique<dq::timers>();
        std::unique_ptr<dq::timer> all[3];
        for (auto &timer : all)
            timer = std::make_unique<dq::timer>(*timers, [kept = probe_of(*timers)] {});
        all[gone].reset();
        all[(gone + 2) % 3].reset();
        timers.reset();
        REQUIRE(probe::alive == 0);
    }
}

TEST(the_owners_stop_finishes_it_at_once)
{
    dq::timers timers(manual());
    dq::timer distant(timers, [] { REQUIRE(false); }), ticker(timers);
    distant.start(1h);
    ticker.repeat(1s, [&, kept = probe_of(timers)] { timers.stop(); });
    delayq_advance(timers.native_handle(), DELAYQ_SEC(1));
    timers.run();
    REQUIRE(timers.finished() && timers.size() == 0 && probe::alive == 0);
    REQUIRE(!distant.pending() && !distant.start(0s));
}

TEST(an_exception_of_any_type_leaves_the_constructors_function_repeating)
{
    dq::timers timers(manual());
    dq::timer ticker(timers, [runs = 0]() mutable { throw ++runs; });
    ticker.repeat(1s);
    for (int tick = 1; tick <= 2; tick++) {
        delayq_advance(timers.native_handle(), DELAYQ_SEC(1));
        try {
            timers.run();
            REQUIRE(false);
        } catch (int runs) {
            REQUIRE(runs == tick && !timers.finished() && timers.dispatch() == 0);
        }
        std::thread([&] { REQUIRE(ticker.pending()); }).join();
    }
}

TEST(a_function_may_dispatch_and_catch_the_exception_of_another)
{
    dq::timers timers(manual());
    dq::timer inner(timers, [] { throw std::system_error(EIO, std::generic_category()); });
    dq::timer outer(timers, [&] {
        REQUIRE(error_of([&] { timers.dispatch(); }) == EIO);
        REQUIRE(error_of([&] { timers.flush(); }) == EDEADLK);
    });
    outer.start(1s);
    inner.start(2s);
    REQUIRE(after(timers, 2s) == 1 && !inner.pending());
}

TEST(the_linker_knows_each_class_by_its_release)
{
    for (const std::type_info *type :
         {&typeid(dq::timer), &typeid(dq::timers), &typeid(dq::queue<int>), &typeid(dq::held<int>),
          &typeid(dq::detail::core), &typeid(dq::detail::task), &typeid(dq::detail::functions)})
        REQUIRE(std::strstr(type->name(), "2dq4v1_"));
}
