/* dq::timer while other threads run its functions. */
#include "check.hpp"

#include <array>
#include <mutex>
#include <random>

namespace
{

/* With no synchronisation of its own, so that the sanitizers see any use that a cancel missed. */
struct connection {
    explicit connection(dq::timers &timers) : timer(timers)
    {
    }

    void tick()
    {
        REQUIRE(++*depth == 1);
        std::this_thread::yield();
        --*depth;
    }

    void tick_and_restart()
    {
        timer.start(0s, [this] { tick_and_restart(); });
        tick();
    }

    std::unique_ptr<int> depth = std::make_unique<int>();
    dq::timer timer;
};

} // namespace

TEST(cancel_waits_for_the_function_and_for_its_destructor)
{
    served timers(1);
    for (bool repeats : {false, true}) {
        dq::timer timer(timers);
        std::atomic<int> stage = 0;
        bool destroyed = false;
        auto slow = [&, kept = on_destruction([&] { linger(), destroyed = true; })] {
            stage = 1;
            linger();
        };
        repeats ? timer.repeat(1ms, std::move(slow)) : timer.start(0s, std::move(slow));
        await(stage, 1);
        REQUIRE(timer.cancel() == repeats && destroyed);
    }
}

TEST(cancel_waits_for_a_function_that_another_cancel_is_destroying)
{
    dq::timers timers;
    dq::timer timer(timers);
    std::atomic<int> stage = 0;
    bool destroyed = false;
    timer.start(1h, [kept = on_destruction([&] { stage = 1, linger(), destroyed = true; })] {});
    std::thread first([&] { REQUIRE(timer.cancel()); });
    await(stage, 1);
    REQUIRE(!timer.cancel() && destroyed);
    first.join();
}

TEST(a_start_waits_for_a_function_that_a_cancel_is_destroying)
{
    dq::timers timers;
    dq::timer timer(timers, [] {});
    std::atomic<int> stage = 0;
    bool destroyed = false;
    timer.start(1h, [kept = on_destruction([&] { stage = 1, linger(), destroyed = true; })] {});
    std::thread first([&] { timer.cancel(); });
    await(stage, 1);
    REQUIRE(timer.start(1h) && timer.start(1h, [] {}) && destroyed);
    first.join();
}

TEST(cancel_waits_for_a_run_that_a_functions_destructor_starts)
{
    served timers(1);
    std::atomic<int> stage = 0, waiting = 0;
    dq::timer timer(timers, [&] { stage++, await(waiting, 1), linger(), stage++; });
    auto restart = [&] { timer.start(0s), await(stage, 3); };
    timer.start(0s);
    await(stage, 1);
    /* While it waits for that run, the function comes that it must destroy. */
    before_next_wait = [&] { waiting = 1, timer.start(1h, [kept = on_destruction(restart)] {}); };
    REQUIRE(timer.cancel() && stage == 4);
}

TEST(cancel_counts_a_start_that_comes_just_before_its_wait)
{
    served timers(1);
    std::atomic<int> stage = 0;
    dq::timer timer(timers, [&] { stage = 1, await(stage, 2); });
    timer.start(0s);
    await(stage, 1);
    before_next_wait = [&] { timer.start(1h), stage = 2; };
    REQUIRE(timer.cancel() && !timer.pending());
}

TEST(the_destructor_does_not_leave_its_function_to_a_cancel_in_progress)
{
    dq::timers timers;
    std::optional<dq::timer> timer(std::in_place, timers, [kept = probe_of(timers)] {});
    timer->close();
    before_next_wait = [&] {
        before_next_lock = [&] { timer.reset(), REQUIRE(probe::alive == 0); };
    };
    REQUIRE(!timer->cancel() && !timer);
}

TEST(a_waiting_cancel_wins_against_a_function_that_restarts_itself)
{
    served timers(2);
    dq::timer timer(timers);
    std::atomic<int> stage = 0;
    timer.start(0s, [&] {
        stage = 1;
        await(stage, 2);
        linger();
        REQUIRE(timer.start(1h, [] { REQUIRE(false); }));
    });
    await(stage, 1);
    /* The cancel is slow to wake. */
    before_next_wait = [&] {
        stage = 2;
        before_next_lock = linger;
    };
    REQUIRE(timer.cancel() && !timer.cancel());
}

TEST(a_waiting_start_learns_that_the_function_destroyed_the_timer)
{
    served timers(1);
    auto timer = std::make_unique<dq::timer>(timers);
    dq::timer &same = *timer;
    std::atomic<int> stage = 0;
    timer->start(0s, [&] {
        stage = 1;
        await(stage, 2);
        timer.reset();
    });
    await(stage, 1);
    /* The function then needs the lock, which the start releases only to wait. */
    after_next_lock = [&] { stage = 2; };
    REQUIRE(!same.start(0s, [] { REQUIRE(false); }));
}

TEST(functions_that_cancel_each_other_in_a_circle_all_end)
{
    for (size_t count : {2U, 3U}) {
        /* Each has its own owner, so the circle crosses queues. */
        std::array<served, 3> owners{served(1), served(1), served(1)};
        std::array<dq::timer, 3> ring{dq::timer(owners[0]), dq::timer(owners[1]),
                                      dq::timer(owners[2])};
        std::atomic<int> begun = 0, ended = 0;
        std::array<int, 3> places{};
        int turns = 0; /* Unguarded, as they go on one at a time. */
        for (size_t i = 0; i < count; i++)
            ring[i].repeat(1ms, [&, i] {
                begun++;
                await(begun, static_cast<int>(count));
                ring[(i + 1) % count].cancel();
                places[i] = ++turns;
                ring[i].cancel();
                ended++;
            });
        await(ended, static_cast<int>(count));
        for (size_t i = 0; i < count; i++)
            REQUIRE(places[i] == 1 || places[i] == places[(i + 1) % count] + 1);
    }
}

TEST(two_functions_may_destroy_each_others_owners)
{
    struct owner : connection {
        using connection::connection;

        ~owner()
        {
            timer.cancel();
        }
    };
    served timers(2);
    std::unique_ptr<owner> owners[2];
    std::atomic<int> begun = 0;
    int ended = 0; /* Unguarded, as they go on one at a time. */
    for (int i : {0, 1}) {
        owners[i] = std::make_unique<owner>(timers);
        owners[i]->timer.start(0s, [&, i, kept = std::make_unique<int>(1)] {
            begun++;
            await(begun, 2);
            owners[1 - i].reset();
            ended += *kept;
        });
    }
    timers.flush();
    REQUIRE(ended == 2);
}

TEST(member_timers_may_start_each_other_until_their_owner_is_gone)
{
    struct pair {
        explicit pair(dq::timers &timers)
            : first(timers, [this] { start(second); }), second(timers, [this] { start(first); })
        {
        }

        void start(dq::timer &other)
        {
            std::this_thread::yield();
            if (++*starts % 3 != 0)
                other.start(0s);
            else
                other.start(0s, [this, &other] { start(&other == &first ? second : first); });
        }

        std::unique_ptr<std::atomic<int>> starts = std::make_unique<std::atomic<int>>();
        dq::timer first, second;
    };
    served timers(2);
    for (int round = 0; round < 60; round++) {
        auto both = std::make_unique<pair>(timers);
        both->first.start(0s);
        await(*both->starts, round % 5);
    }
}

TEST(a_function_finds_a_destroyed_sibling_closed)
{
    served timers(1);
    std::atomic<int> stage = 0;
    struct siblings {
        dq::timer first;
        std::shared_ptr<const char> between;
        dq::timer second;
    } both{{timers,
            [&] {
                stage = 1;
                dq::timer &gone = both.second;
                while (stage < 2)
                    gone.cancel(), std::this_thread::sleep_for(1us);
                pausing = false;
                REQUIRE(!gone.start(0s) && !gone.start(0s, [] {}) && !gone.reschedule(0s));
                gone.close();
                REQUIRE(!gone.stop() && !gone.cancel() && !gone.pending());
            }},
           on_destruction([&] { stage = 2; }),
           dq::timer(timers)};
    pausing = true;
    both.first.start(0s);
    await(stage, 1);
}

TEST(start_and_stop_work_under_a_mutex_that_the_function_takes)
{
    served timers(1);
    std::mutex mutex;
    std::atomic<int> stage = 0;
    auto function = [&] {
        stage++;
        std::lock_guard<std::mutex> locked(mutex);
    };
    dq::timer fixed(timers, function), given(timers);
    given.start(1h, function);
    for (dq::timer *timer : {&fixed, &given}) {
        stage = 0;
        {
            std::lock_guard<std::mutex> locked(mutex);
            timer->start(0s);
            await(stage, 1);
            REQUIRE(!timer->stop() && timer->repeat(1h) && timer->stop() && timer->start(0s));
        }
        timers.flush();
        REQUIRE(stage == 2);
    }
}

TEST(a_postponement_takes_no_lock)
{
    dq::timers timers;
    dq::timer fixed(timers, [] {}), given(timers), ticker(timers);
    fixed.start(1h);
    given.start(1h, [] {});
    ticker.repeat(1h, [] {});
    delayq_lock(timers.native_handle());
    std::thread([&] {
        for (dq::timer *timer : {&fixed, &given})
            REQUIRE(timer->start(2h) && timer->reschedule(3h) && timer->start(timers.now() + 4h));
        REQUIRE(ticker.reschedule(2h) && ticker.repeat(3h, 1h));
    }).join();
    delayq_unlock(timers.native_handle());
    REQUIRE(fixed.deadline() > timers.now() + 3h && given.deadline() > timers.now() + 3h);
}

TEST(cancel_close_and_the_destructor_wait_for_the_constructors_function)
{
    served timers(1);
    for (int way = 0; way < 4; way++) {
        std::atomic<int> stage = 0;
        std::optional<dq::timer> timer;
        timer.emplace(timers, [&, kept = probe_of(timers)] {
            if (way == 3)
                timer->close();
            stage = 1, linger(), stage = 2;
        });
        timer->start(0s);
        await(stage, 1);
        if (way == 0)
            timer.reset();
        else if (way == 1)
            timer->close();
        else
            REQUIRE(!timer->cancel());
        REQUIRE(stage == 2 && probe::alive == (way != 0));
    }
}

TEST(flush_waits_for_the_functions_that_are_due_and_no_others)
{
    served timers(2, manual());
    int runs = 0;
    dq::timer due(timers, [&] { linger(), runs++; }), later(timers, [] {});
    due.repeat(1s);
    later.start(1s + 1ns);
    delayq_advance(timers.native_handle(), DELAYQ_SEC(1));
    timers.flush();
    REQUIRE(runs == 1 && later.pending());
}

TEST(each_exception_reaches_the_thread_that_ran_its_function)
{
    dq::timers timers;
    static thread_local int thrown;
    auto fail = [] { throw std::system_error(++thrown, std::generic_category()); };
    dq::timer first(timers, fail), second(timers, fail);
    first.repeat(1ns);
    second.repeat(1ns);
    auto serve = [&](bool by_run) {
        for (int caught = 0; caught < 100;) {
            int number = error_of([&] { by_run ? timers.run() : void(timers.dispatch()); });
            caught += number != 0;
            REQUIRE(caught == thrown && (number == 0 || number == thrown));
        }
    };
    std::thread runner(serve, true), dispatcher(serve, false);
    runner.join();
    dispatcher.join();
}

TEST(objects_may_die_while_their_timers_fire)
{
    served timers(3);
    std::minstd_rand random(1); /* NOLINT(cert-msc32-c,cert-msc51-cpp) */
    std::array<std::unique_ptr<connection>, 4> slots;
    for (int round = 0; round < 4000; round++) {
        auto &slot = slots[random() % slots.size()];
        if (!slot || random() % 2 == 0)
            slot = std::make_unique<connection>(timers);
        connection *used = slot.get();
        auto delay = random() % 20 * 1us;
        switch (random() % 5) {
        case 0:
            used->timer.start(delay, [used] { used->tick(); });
            break;
        case 1:
            used->timer.repeat(delay + 1us, [used, kept = on_destruction([used] {
                                                       used->tick();
                                                   })] { used->tick(); });
            break;
        case 2:
            used->timer.start(delay, [used] { used->tick_and_restart(); });
            break;
        case 3:
            used->timer.reschedule(delay);
            break;
        default:
            used->timer.cancel();
            used->tick();
        }
        if (random() % 4 == 0)
            std::this_thread::sleep_for(delay);
    }
}

TEST(a_start_that_meets_the_edge_of_a_run_gives_its_function_to_the_next)
{
    for (bool at_the_end : {false, true}) {
        served timers(1, manual());
        std::atomic<int> stage = 0;
        around_runs_of_next_timer = [&](bool ended) {
            if (ended == at_the_end && stage == 1)
                stage = 2, linger(), stage = 3;
        };
        dq::timer timer(timers, [] {});
        std::atomic<int> runs = 0;
        std::atomic<int> waiting = 0;
        timer.start(0s, [&] { waiting = 1, await(waiting, 2); });
        await(waiting, 1);
        /* Another run comes just as the start has waited for this one. */
        after_next_lock = [&] {
            waiting = 2;
            before_next_lock = [&] { stage = 1, timer.start(0s), await(stage, 2); };
        };
        REQUIRE(timer.start(1s, [&] { runs++; }) && stage == 3);
        timers.flush();
        REQUIRE(runs == 0);
        delayq_advance(timers.native_handle(), DELAYQ_SEC(1));
        timers.flush();
        REQUIRE(runs == 1);
    }
}

TEST(the_owner_may_be_destroyed_while_its_timers_are)
{
    for (int round = 0; round < 100; round++) {
        auto timers = std::make_unique<dq::timers>();
        auto used = std::make_unique<connection>(*timers);
        used->timer.start(1h, [kept = on_destruction([it = used.get()] { it->tick(); })] {});
        std::thread other([&] { timers.reset(); });
        std::this_thread::sleep_for(round * 1us);
        used.reset();
        other.join();
    }
}

#ifdef __cpp_lib_jthread
TEST(a_stop_ends_a_run_and_leaves_the_timers)
{
    dq::timers timers(manual());
    dq::timer timer(timers);
    timer.start(1s, [] {});
    {
        std::jthread runner([&](const std::stop_token &stop) { timers.run(stop); });
        await_takers(timers.native_handle(), 1);
    }
    REQUIRE(!timers.finished() && timer.cancel());
    timers.close();
    timers.run(std::stop_token());
    REQUIRE(timers.finished());
}
#endif
