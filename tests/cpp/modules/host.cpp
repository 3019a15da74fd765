/* Shares timers and queues with plugin.cpp. Each case prints its name once it has passed. */
#include "plugin.hpp"

#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <string>
#include <thread>

using namespace std::chrono_literals;

static void report(const char *name, bool passed)
{
    std::printf("%s%s\n", name, passed ? "" : " FAILED");
}

static void await(const std::atomic<int> &counter, int least)
{
    while (counter < least)
        std::this_thread::sleep_for(100us);
}

static void take_a_while(std::atomic<int> &stage)
{
    stage++;
    std::this_thread::sleep_for(20ms);
    stage++;
}

static void share_timers(const plugin &calls)
{
    dq::timers timers;
    std::thread runners[] = {std::thread([&] { timers.run(); }),
                             std::thread([&] { timers.run(); })};
    std::atomic<int> stage = 0;
    auto *timer = new dq::timer(timers, [&] { take_a_while(stage); });
    timer->start(0s);
    await(stage, 1);
    calls.cancel(*timer);
    report("cancel", stage == 2);
    timer->start(0s);
    await(stage, 3);
    calls.destroy(timer);
    report("destructor", stage == 4);

    std::unique_ptr<dq::timer> theirs;
    dq::timer ours(timers, [&] { stage++, await(stage, 6), calls.cancel(*theirs), stage++; });
    theirs.reset(calls.make(timers, [&] { stage++, await(stage, 6), ours.cancel(), stage++; }));
    ours.start(0s);
    theirs->start(0s);
    timers.flush();
    report("circle", stage == 8);
    timers.stop();
    for (std::thread &runner : runners)
        runner.join();
}

static void share_an_exception(const plugin &calls)
{
    dq::timers timers;
    std::unique_ptr<dq::timer> timer(calls.make(timers, [] { throw std::exception(); }));
    timer->start(0s);
    try {
        timers.run();
    } catch (const std::exception &) {
        report("exception", timer->start(0s));
    }
}

static void share_a_queue(const plugin &calls)
{
    dq::hold_queue<std::shared_ptr<void>> jobs;
    std::atomic<int> stage = 0;
    dq::id id = jobs.offer(0s, {nullptr, [&](void *) { take_a_while(stage); }});
    std::thread worker([&] { jobs.take(); });
    await(stage, 1);
    calls.cancel_job(jobs, id);
    report("value", stage == 2);
    worker.join();
}

int main(int, char **argv)
try {
    for (const char *visibility : {"-default.so", "-hidden.so"}) {
        std::string path = argv[0] + std::string(visibility);
        void *library = dlopen(path.c_str(), RTLD_NOW);
        if (!library)
            throw std::runtime_error(path + " does not load");
        const plugin &calls = *static_cast<const plugin *>(dlsym(library, "calls"));
        share_timers(calls);
        share_an_exception(calls);
        share_a_queue(calls);
        bool used = calls.use_a_queue() == 7;
        dlclose(library);
        report("unload", used && !dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD));
    }
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
