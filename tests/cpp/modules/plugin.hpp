/* What plugin.cpp does for host.cpp, with its own copy of the headers' code. */
#ifndef TESTS_CPP_MODULES_PLUGIN_HPP
#define TESTS_CPP_MODULES_PLUGIN_HPP

#include <delayq.hpp>
#include <functional>

struct plugin {
    void (*cancel)(dq::timer &timer);
    void (*destroy)(dq::timer *timer);
    void (*cancel_job)(dq::hold_queue<std::shared_ptr<void>> &jobs, dq::id id);
    dq::timer *(*make)(dq::timers &timers, const std::function<void()> &function);
    int (*use_a_queue)();
};

#endif
