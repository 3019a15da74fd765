/*
 * dq::timer inside Asio: calls with timeouts, whose functions run on the io_context's thread.
 *
 * Usage: make build/demo/with_asio && build/demo/with_asio
 */
#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/post.hpp>
#include <delayq.hpp>
#include <fcntl.h>
#include <iostream>
#include <map>
#include <string>

using namespace std::chrono_literals;

/* Timers that an io_context serves until they are finished. Destroy it while that is idle. */
class asio_timers : public dq::timers
{
  public:
    /* A stream_descriptor closes what it is given, and so does delayq. So Asio gets a duplicate. */
    explicit asio_timers(asio::io_context &io) : readable_(io, duplicate(fd()))
    {
        wait();
    }

  private:
    static int duplicate(int original)
    {
        int copy = fcntl(original, F_DUPFD_CLOEXEC, 0);
        if (copy < 0)
            throw std::system_error(errno, std::generic_category(), "fcntl");
        return copy;
    }

    /* NOLINTNEXTLINE(misc-no-recursion): the handler runs later. */
    void wait()
    {
        readable_.async_wait(asio::posix::stream_descriptor::wait_read, [this](auto error) {
            if (error || finished())
                return;
            wait(); /* First, so that the timers go on if a function throws. */
            dispatch();
        });
    }

    asio::posix::stream_descriptor readable_;
};

int main()
try {
    asio::io_context io;
    asio_timers timers(io);
    std::map<std::string, dq::timer> calls; /* Erasing one cancels its timeout. */

    auto finish = [&](const std::string &name, const char *outcome) {
        std::cout << name << ": " << outcome << '\n';
        calls.erase(name);
        if (calls.empty())
            timers.stop(); /* So io.run returns. */
    };
    auto send = [&](const std::string &name, std::chrono::milliseconds limit) {
        auto time_out = [&finish, name] { finish(name, "timed out"); };
        calls.try_emplace(name, timers, time_out).first->second.start(limit);
    };

    asio::post(io, [&] { finish("quick", "replied"); }); /* As a socket's handler would. */
    send("quick", 1h);
    send("slow", 50ms);
    send("slower", 100ms);
    io.run();
} catch (const std::exception &error) {
    std::cerr << "with_asio: " << error.what() << '\n';
    return 1;
}
