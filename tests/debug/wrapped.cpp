/* Each C++ class that has a queue, with one item, for gdb to look at. */
#include <delayq.hpp>

extern "C" __attribute__((noinline)) void staged()
{
    __asm__ volatile("" ::: "memory");
}

dq::queue<int> *plain;
dq::hold_queue<int> *holding;
dq::timers *timers;

int main()
try {
    dq::queue<int> first;
    dq::hold_queue<int> second;
    dq::timers third;
    dq::timer timer(third);
    first.offer(std::chrono::hours(1), 1);
    second.offer(std::chrono::hours(2), 2);
    timer.start(std::chrono::hours(3), [] {});
    plain = &first, holding = &second, timers = &third;
    staged();
    plain = nullptr, holding = nullptr, timers = nullptr;
} catch (...) {
    return 1;
}
