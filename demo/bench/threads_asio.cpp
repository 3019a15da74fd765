/* Asio's steady_timer. Its thread also calls each cancelled function, with an error. */
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>

#include <thread>
#include <vector>

extern "C" {
#include "threads.h"
}

namespace
{

struct alignas(64) connection {
    uint64_t uses;
    asio::steady_timer timer;
};

static_assert(sizeof(connection) <= 192);

struct padded : connection {
    char rest[192 - sizeof(connection)];
};

/* Never freed, as the threads end with the program. */
std::vector<padded> *connections;

void open_timers(int timers, int /*threads*/)
{
    auto *io = new asio::io_context;
    connections = new std::vector<padded>;
    connections->reserve(static_cast<size_t>(timers));
    for (int timer = 0; timer < timers; timer++)
        connections->push_back({{0, asio::steady_timer(*io)}, {}});
    std::thread([io] {
        auto work = asio::make_work_guard(*io);
        io->run();
    }).detach();
}

asio::steady_timer &use(int timer)
{
    connection &used = (*connections)[static_cast<size_t>(timer)];
    used.uses++;
    return used.timer;
}

void start(int timer, int64_t delay)
{
    asio::steady_timer &started = use(timer);
    started.expires_after(std::chrono::nanoseconds(delay));
    started.async_wait([timer](const std::error_code &aborted) {
        if (aborted)
            return;
        use(timer);
        on_fired(timer);
    });
}

void stop(int timer)
{
    use(timer).cancel();
}

} // namespace

const peer with_asio = {open_timers, start, start, stop, nullptr};
