/*
 * The CPU cost of cancelling a timer and starting it again, in dq::timer and asio::steady_timer.
 * Usage: timers dq|asio PENDING oldest|random loop|other fixed|plain|shared
 *
 * Both are thread-safe and have default options. The calls come from the thread of the event
 * `loop`, or from an `other` while a thread waits to run the functions. A `fixed` function is given
 * to the constructor, which Asio cannot do. The others come with each start: a `plain` one captures
 * a pointer, and a `shared` one a std::shared_ptr. Asio's cancel is finished only once its loop has
 * run the aborted function, so that is counted. On the loop's thread it is done in batches.
 */
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <delayq.hpp>

#include <cstdio>
#include <ctime>
#include <deque>
#include <random>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

using namespace std::chrono_literals;

namespace
{

constexpr size_t operations = 200'000;
constexpr size_t batch = 32;

using order = std::vector<uint32_t>;

struct counts {
    size_t cancelled = 0;
    size_t fired = 0;
};

template <class Pointer, bool Fixed> class with_dq
{
  public:
    with_dq(size_t pending, Pointer total) : total_(std::move(total))
    {
        while (timers_.size() < pending)
            start(Fixed ? timers_.emplace_back(owner_, [total = total_] { total->fired++; })
                        : timers_.emplace_back(owner_));
    }

    void in_loop(const order &indices)
    {
        owner_.fd();
        restart(indices);
    }

    void beside_loop(const order &indices)
    {
        std::thread runner([&] { owner_.run(); });
        restart(indices);
        for (dq::timer &timer : timers_)
            timer.cancel();
        owner_.close();
        runner.join();
    }

  private:
    void start(dq::timer &timer)
    {
        if constexpr (Fixed)
            timer.start(20s);
        else
            timer.start(20s, [total = total_] { total->fired++; });
    }

    void restart(const order &indices)
    {
        for (uint32_t index : indices) {
            total_->cancelled += Fixed ? timers_[index].stop() : timers_[index].cancel();
            start(timers_[index]);
        }
    }

    Pointer total_;
    dq::timers owner_;
    std::deque<dq::timer> timers_;
};

template <class Pointer> using with_fixed = with_dq<Pointer, true>;
template <class Pointer> using with_given = with_dq<Pointer, false>;

template <class Pointer> class with_asio
{
  public:
    with_asio(size_t pending, Pointer total) : total_(std::move(total))
    {
        while (timers_.size() < pending)
            start(timers_.emplace_back(io_));
    }

    void in_loop(const order &indices)
    {
        post_batch(indices, 0);
        io_.run();
    }

    void beside_loop(const order &indices)
    {
        auto work = asio::make_work_guard(io_);
        std::thread runner([&] { io_.run(); });
        restart(indices, 0, indices.size());
        asio::post(io_, [&] { io_.stop(); });
        runner.join();
    }

  private:
    void start(asio::steady_timer &timer)
    {
        timer.expires_after(20s);
        timer.async_wait([total = total_](const std::error_code &aborted) {
            (aborted ? total->cancelled : total->fired)++;
        });
    }

    void restart(const order &indices, size_t first, size_t count)
    {
        for (size_t i = first; i < first + count; i++) {
            timers_[indices[i]].cancel();
            start(timers_[indices[i]]);
        }
    }

    /* NOLINTBEGIN(misc-no-recursion): a posted function runs later. */
    void post_batch(const order &indices, size_t first)
    {
        asio::post(io_, [this, &indices, first] {
            if (first == indices.size())
                return io_.stop();
            restart(indices, first, batch);
            post_batch(indices, first + batch);
        });
    }
    /* NOLINTEND(misc-no-recursion) */

    Pointer total_;
    asio::io_context io_;
    std::deque<asio::steady_timer> timers_;
};

struct workload {
    size_t pending;
    order indices;
    bool in_loop;
    bool shared;
};

template <class Peer> double nanoseconds_each(Peer peer, const workload &load)
{
    std::clock_t begin = std::clock();
    load.in_loop ? peer.in_loop(load.indices) : peer.beside_loop(load.indices);
    return static_cast<double>(std::clock() - begin) * 1e9 / CLOCKS_PER_SEC / operations;
}

template <template <class> class Peer> double measure(const workload &load)
{
    auto total = std::make_shared<counts>();
    double cost = load.shared ? nanoseconds_each(Peer<decltype(total)>(load.pending, total), load)
                              : nanoseconds_each(Peer<counts *>(load.pending, total.get()), load);
    if (total->cancelled != operations || total->fired != 0)
        throw std::runtime_error("not every timer was cancelled");
    return cost;
}

} // namespace

int main(int argc, char **argv)
try {
    std::vector<std::string> words(argv, argv + argc);
    size_t pending = argc == 6 ? std::stoul(words[2]) : 0;
    if (pending == 0)
        throw std::runtime_error(
            "use: dq|asio PENDING oldest|random loop|other fixed|plain|shared");
    /* Mutexes and shared pointers skip their atomic instructions in a process with one thread. */
    std::thread(pause).detach();

    workload load{pending, order(operations), words[4] == "loop", words[5] == "shared"};
    std::minstd_rand random; /* NOLINT(cert-msc32-c,cert-msc51-cpp): the same for each peer. */
    for (size_t i = 0; i < operations; i++)
        load.indices[i] = static_cast<uint32_t>((words[3] == "random" ? random() : i) % pending);
    auto *own = words[5] == "fixed" ? measure<with_fixed> : measure<with_given>;
    std::printf("cost %.1f\n", words[1] == "asio" ? measure<with_asio>(load) : own(load));
} catch (const std::exception &error) {
    std::fprintf(stderr, "timers: %s\n", error.what());
    return 1;
}
