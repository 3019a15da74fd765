/* What a child of fork may do with the queues and timers that it inherits. */
#include "check.hpp"

#include <sys/wait.h>

template <class Work> static void in_a_child(Work work)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(30);
        work();
        _exit(0);
    }
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

TEST(a_child_destroys_nothing_that_is_in_its_parents_queue)
{
    auto counted = std::make_shared<int>();
    std::optional<dq::queue<std::shared_ptr<int>>> plain(std::in_place);
    std::optional<dq::hold_queue<std::shared_ptr<int>>> jobs(std::in_place);
    plain->offer(0s, counted);
    jobs->offer(0s, counted);
    jobs->offer(0s, counted);
    auto guard = jobs->take();
    int fds[] = {plain->fd(), jobs->fd()};
    in_a_child([&] {
        REQUIRE(error_of([&] { jobs->poll(); }) == ECHILD);
        REQUIRE(plain->clear() == 0 && plain->empty());
        guard.reset();
        plain.reset();
        jobs.reset();
        REQUIRE(counted.use_count() == 4);
    });
    REQUIRE(is_readable(fds[0]) && is_readable(fds[1]));
}

TEST(a_child_destroys_no_function_of_its_parents_timers)
{
    auto counted = std::make_shared<int>();
    std::optional<dq::timers> timers(std::in_place);
    std::optional<dq::timer> timer(std::in_place, *timers, [counted] {});
    timer->start(0s, [counted] {});
    int fd = timers->fd();
    in_a_child([&] {
        REQUIRE(error_of([&] { timers->run(); }) == ECHILD);
        REQUIRE(error_of([&] { timer->start(1h); }) == ECHILD);
        timer->close();
        REQUIRE(!timer->cancel());
        timers.reset();
        timer.reset();
        REQUIRE(counted.use_count() == 3 && close(fd) == -1);
    });
    REQUIRE(is_readable(fd));
}

TEST(a_child_owns_what_had_no_descriptor)
{
    auto counted = std::make_shared<int>();
    std::optional<dq::queue<std::shared_ptr<int>>> queue(std::in_place);
    dq::timers timers;
    dq::timer timer(timers);
    queue->offer(1h, counted);
    timer.start(0s, [counted] {});
    in_a_child([&] {
        queue.reset();
        REQUIRE(timers.dispatch() == 1 && counted.use_count() == 1);
    });
}

TEST(a_child_does_not_wait_for_a_thread_that_it_lacks)
{
    for (int way = 0; way < 4; way++) {
        dq::timers timers(manual());
        std::atomic<int> stage = 0;
        auto stay = [&] { stage = 1, await(stage, 2); };
        std::optional<dq::timer> timer;
        if (way < 2)
            timer.emplace(timers, stay).start(0s);
        else if (way == 2)
            timer.emplace(timers).start(0s, [kept = on_destruction(stay)] {});
        else
            timer.emplace(timers).repeat(1s, stay);
        delayq_advance(timers.native_handle(), DELAYQ_SEC(1));
        if (way == 0)
            timers.fd();
        std::thread runner([&] { timers.dispatch(); });
        await(stage, 1);
        in_a_child([&] {
            if (way == 3)
                REQUIRE(after(timers, 1s) == 1);
            timer->cancel();
            timer.reset();
        });
        stage = 2;
        runner.join();
    }
}

TEST(a_child_may_destroy_the_timer_whose_function_forked)
{
    dq::timers timers;
    std::optional<dq::timer> timer(std::in_place, timers);
    timers.fd();
    pid_t child = -1;
    timer->start(0s, [&] {
        child = fork();
        timer.reset();
    });
    size_t count = timers.dispatch();
    if (child == 0)
        _exit(count != 1);
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}
