/* A shared library that host.cpp loads. */
#include "plugin.hpp"

using namespace std::chrono_literals;

static int use_a_queue()
{
    dq::hold_queue<int> first;
    first.offer(0s, 7);
    dq::hold_queue<int> second(std::move(first));
    return second.take().value().finish();
}

extern "C" __attribute__((visibility("default"))) constexpr plugin calls = {
    [](dq::timer &timer) { timer.cancel(); },
    [](dq::timer *timer) { delete timer; },
    [](dq::hold_queue<std::shared_ptr<void>> &jobs, dq::id id) { jobs.cancel(id); },
    [](dq::timers &timers, const std::function<void()> &function) {
        return new dq::timer(timers, function);
    },
    use_a_queue,
};
