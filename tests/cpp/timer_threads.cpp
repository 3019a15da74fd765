/* dq::timer while other threads run its functions. */
#include "check.hpp"

#include <array>
#include <random>

namespace
{

/* Timers with threads of their own. Declare it before the timers, which must not be left pending.
 */
struct served : dq::timers {
    explicit served(int count)
    {
        for (int i = 0; i < count; i++)
            threads.emplace_back([this] { run(); });
    }

    ~served()
    {
        close();
        for (std::thread &thread : threads)
            thread.join();
    }

    std::vector<std::thread> threads;
};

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
        REQUIRE(timer.start(0s, [this] { tick_and_restart(); }));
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

TEST(a_waiting_cancel_wins_against_a_function_that_restarts_itself)
{
    served timers(2);
    dq::timer timer(timers);
    std::atomic<int> stage = 0;
    timer.start(0s, [&] {
        stage = 1;
        await(stage, 2);
        REQUIRE(timer.start(0s, [] { REQUIRE(false); }));
    });
    await(stage, 1);
    /* The function goes on once the cancel waits, and the cancel is slow to wake. */
    after_next_lock = [&] {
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

TEST(in_a_circle_a_destructor_is_the_one_that_waits)
{
    for (bool destructor_first : {false, true}) {
        served timers(2);
        dq::timer reaper(timers);
        auto victim = std::make_unique<connection>(timers);
        connection &same = *victim;
        std::atomic<int> begun = 0, ended = 0;
        auto meet = [&](bool first) {
            begun++;
            await(begun, 2);
            if (!first)
                linger();
        };
        same.timer.start(0s, [&] {
            meet(!destructor_first);
            reaper.cancel();
            linger();
            same.tick();
            ended++;
        });
        reaper.start(0s, [&] {
            meet(destructor_first);
            victim.reset();
            REQUIRE(ended++ == 1);
        });
        await(ended, 2);
    }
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

TEST(a_timer_that_was_taken_but_has_not_begun_can_be_moved_restarted_or_destroyed)
{
    for (int way = 0; way < 3; way++) {
        dq::timers timers(manual());
        auto timer = std::make_unique<dq::timer>(timers);
        int ran = 0;
        timer->start(0s, [&] { ran = 1; });
        before_next_lock = [&] {
            std::thread([&] {
                REQUIRE(delayq_size(timers.native_handle()) == 0);
                if (way == 0)
                    REQUIRE(timer->reschedule(1s));
                else if (way == 1)
                    REQUIRE(timer->cancel() && timer->start(1s, [&] { ran = 2; }));
                else
                    timer.reset();
            }).join();
        };
        REQUIRE(timers.dispatch() == 0 && ran == 0 && !before_next_lock);
        delayq_advance(timers.native_handle(), DELAYQ_SEC(1));
        REQUIRE(timers.dispatch() == (way < 2) && ran == (way + 1) % 3);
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
}
#endif
