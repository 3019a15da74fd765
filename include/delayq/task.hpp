/* Part of <delayq.hpp>: where a dq::timer keeps its function. */
#ifndef DELAYQ_TASK_HPP
#define DELAYQ_TASK_HPP

#include <cstring>
#include <new>
#include <type_traits>
#include <utility>

namespace dq
{
inline namespace v1_3
{
namespace detail
{

/*
 * A function, or none. Moving it runs none of the user's code, so that can be done under a lock:
 * a small, plain function such as `[this] {...}` is kept in place, and any other on the heap.
 */
class task
{
  public:
    task() = default;

    template <class Function> static task of(Function &&function)
    {
        using stored = std::decay_t<Function>;
        static_assert(std::is_invocable_v<stored &>, "a timer's function takes no arguments");
        task made;
        if constexpr (std::is_trivially_copyable_v<stored> && sizeof(stored) <= sizeof(bytes_) &&
                      alignof(stored) <= alignof(void *)) {
            ::new (made.bytes_) stored(std::forward<Function>(function));
            made.call_ = [](task &self) { static_cast<void>(self.as<stored>()()); };
        } else {
            ::new (made.bytes_) stored *(new stored(std::forward<Function>(function)));
            made.call_ = [](task &self) { static_cast<void>((*self.as<stored *>())()); };
            made.destroy_ = [](task &self) { delete self.as<stored *>(); };
        }
        return made;
    }

    task(task &&other) noexcept
    {
        take_from(other);
    }

    task &operator=(task &&other) noexcept
    {
        reset();
        take_from(other);
        return *this;
    }

    ~task()
    {
        reset();
    }

    explicit operator bool() const noexcept
    {
        return call_ != nullptr;
    }

    void operator()()
    {
        call_(*this);
    }

    /* Whether destroying it may run the user's code. */
    bool has_destructor() const noexcept
    {
        return destroy_ != nullptr;
    }

    void reset() noexcept
    {
        call_ = nullptr;
        if (destroy_)
            std::exchange(destroy_, nullptr)(*this);
    }

  private:
    template <class Stored> Stored &as() noexcept
    {
        return *std::launder(static_cast<Stored *>(static_cast<void *>(bytes_)));
    }

    void take_from(task &other) noexcept
    {
        call_ = std::exchange(other.call_, nullptr);
        destroy_ = std::exchange(other.destroy_, nullptr);
        std::memcpy(bytes_, other.bytes_, sizeof(bytes_));
    }

    void (*call_)(task &) = nullptr;
    void (*destroy_)(task &) = nullptr;
    alignas(void *) unsigned char bytes_[3 * sizeof(void *)] = {};
};

} // namespace detail
} // namespace v1_3
} // namespace dq

#endif
