/* Every member is thread-safe: several threads call them all, at random, on one object. */
#include "check.hpp"

#include <random>

namespace
{

using random_numbers = std::minstd_rand;

template <class Step> void race(int steps, Step step)
{
    pausing = true;
    std::vector<std::thread> threads;
    for (unsigned seed = 1; seed <= 4; seed++)
        threads.emplace_back([=] {
            random_numbers random(seed);
            for (int i = 0; i < steps; i++)
                step(random);
        });
    for (std::thread &thread : threads)
        thread.join();
    pausing = false;
}

/* `depth` has no lock, so two runs that overlap are a data race. */
struct ticking {
    void tick()
    {
        REQUIRE(++depth == 1);
        std::this_thread::yield();
        depth--;
    }

    /* NOLINTNEXTLINE(misc-no-recursion): a function takes a step of its own. */
    void step(random_numbers::result_type choice)
    {
        auto delay = choice / 16 % 30 * 1us;
        auto run = [this, choice, kept = counted] { tick(), step(choice / 512); };
        switch (choice % 16) {
        case 0:
            return;
        case 1:
            return void(timer->start(delay, run));
        case 2:
            return void(timer->repeat(delay + 1us, run));
        case 3:
            return void(timer->start(delay, [this] { tick(); }));
        case 4:
            return void(timer->start(delay));
        case 5:
            return void(timer->repeat(delay, 50us));
        case 6:
        case 7:
            return void(timer->reschedule(delay));
        case 8:
            return void(timer->stop());
        case 9:
            return void(timer->cancel());
        case 10:
            return void(timer->pending() && timer->deadline() > timers.now());
        case 11:
            return REQUIRE(timers.size() <= 1 && !timers.finished() && timers.fd() > 2);
        case 12:
            return void(dq::timer(timers, [] {}).stop());
        default:
            std::this_thread::yield();
        }
    }

    served timers{2};
    std::shared_ptr<int> counted = std::make_shared<int>();
    int depth = 0;
    std::optional<dq::timer> timer;
};

} // namespace

TEST(every_member_of_a_timer_is_thread_safe)
{
    for (bool fixed : {false, true}) {
        ticking shared;
        if (fixed)
            shared.timer.emplace(shared.timers, [&] { shared.tick(); });
        else
            shared.timer.emplace(shared.timers);
        race(800, [&](random_numbers &random) {
            shared.step(random());
            if (random() % 16 == 0)
                shared.timers.dispatch();
        });
        race(100, [&](random_numbers &random) {
            shared.step(random());
            if (random() % 32 != 0)
                return;
            shared.timer->close();
            REQUIRE(!shared.timer->pending());
        });
        shared.timer->close();
        REQUIRE(shared.counted.use_count() == 1 && shared.depth == 0);
    }
}

TEST(of_racing_starts_each_function_keeps_its_own_time)
{
    served timers(2);
    dq::timer timer(timers);
    race(800, [&](random_numbers &random) {
        if (random() % 2 == 0)
            timer.start(0s, [] {});
        else
            timer.start(1h, [] { REQUIRE(false); });
        std::this_thread::yield();
    });
}

TEST(a_start_that_races_the_end_of_a_run_has_a_function_or_fails)
{
    served timers(2);
    race(100, [&](random_numbers &random) {
        std::atomic<int> runs = 0;
        dq::timer timer(timers);
        timer.start(0s, [&] { runs++; });
        while (runs == 0)
            std::this_thread::sleep_for(random() % 20 * 1us);
        if (timer.start(0s))
            await(runs, 2);
    });
}

TEST(a_reschedule_that_races_a_run_either_puts_it_off_or_fails)
{
    served timers(1);
    std::atomic<int> runs = 0;
    dq::timer timer(timers, [&] { runs++; });
    for (int round = 0; round < 300; round++) {
        runs = 0;
        timer.start(round % 8 * 1us);
        std::this_thread::sleep_for(round % 3 * 1us);
        bool moved = timer.reschedule(1h);
        timers.flush();
        REQUIRE(runs == !moved && timer.stop() == moved);
    }
}

TEST(every_member_of_a_queue_is_thread_safe)
{
    using value = std::shared_ptr<int>;
    value counted = std::make_shared<int>();
    dq::hold_queue<value> queue;
    std::atomic<dq::id> latest = 0;
    auto work = [&](dq::held<value> job, random_numbers::result_type choice) {
        REQUIRE(*job == counted && job.deadline() <= queue.now());
        if (choice % 2 == 0 && !job.cancelled())
            choice % 3 == 0 ? job.repeat(1us) : job.retry(0s);
        if (choice % 5 == 0)
            REQUIRE(job.finish() == counted);
        else if (choice % 5 == 1)
            REQUIRE(job.done().value_or(counted) == counted);
    };
    auto step = [&](random_numbers &random) {
        auto choice = random();
        auto given = [&](const std::optional<value> &left) { REQUIRE(!left || *left == counted); };
        switch (random() % 12) {
        case 0:
            return given(queue.remove(latest));
        case 1:
            return given(queue.cancel(latest));
        case 2:
            return given(queue.remove_earliest());
        case 3:
            return void(choice % 2 ? queue.reschedule(latest, 1us) : queue.hasten(latest, 0s));
        case 4:
            return void(choice % 8 == 0 && !queue.empty() && !queue.finished() && queue.clear());
        case 5:
            return void(queue.dispatch([&](dq::held<value> due) { work(std::move(due), choice); }));
        case 6:
        case 7:
            if (auto due = choice % 7 ? queue.poll() : queue.take_for(1us))
                work(std::move(*due), choice);
            return;
        default:
            latest =
                (choice % 2 ? queue.put(0s, counted) : queue.try_offer(0s, counted)).value_or(0);
        }
    };
    race(800, step);
    race(300, [&](random_numbers &random) { random() % 200 == 0 ? queue.close() : step(random); });
    queue.clear();
    REQUIRE(counted.use_count() == 1);
}
