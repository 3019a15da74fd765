/* Part of <delayq.hpp>: how a cancel waits for the user's code on another thread. */
#ifndef DELAYQ_ACTIVITY_HPP
#define DELAYQ_ACTIVITY_HPP

#include <delayq/core.hpp>

#include <condition_variable>
#include <mutex>

namespace dq::detail
{

/*
 * One thread's call of a function or destructor, outside the queue's lock. It lives on that
 * thread's stack, and its members are called under the queue's lock.
 */
class activity
{
  public:
    /*
     * Returns true after a wait, and the caller must then look again: the activity may be gone.
     * Returns false at once if it cannot end before the caller goes on, because it is on this
     * thread, or on one that waits for this one, directly or through others.
     *
     * In such a circle somebody must not wait. A caller that `will_free` what the activity uses
     * passes that on to one that will not, if there is one.
     */
    bool wait(lock &held, bool will_free) noexcept
    {
        if (pthread_equal(thread_, pthread_self()))
            return false;
        waiter self{pthread_self(), this, will_free, nullptr, {}};
        if (!enlist(self))
            return false;
        awaited_ = true;
        held.release_during([&] {
            uncancellable meanwhile;
            std::unique_lock<std::mutex> listed(mutex_);
            self.woken.wait(listed, [&] { return !self.awaited; });
        });
        return true;
    }

    /* Wakes the threads that wait for it, and returns whether there were any. */
    bool end() noexcept
    {
        if (!awaited_)
            return false;
        std::lock_guard<std::mutex> listed(mutex_);
        return wake_if([&](const waiter &other) { return other.awaited == this; });
    }

  private:
    struct waiter {
        pthread_t thread;
        const activity *awaited; /* Null once it is woken, and off the list. */
        bool will_free;
        waiter *next;
        std::condition_variable woken;
    };

    static waiter *waiter_on(pthread_t thread) noexcept
    {
        waiter *found = waiters_;
        while (found && !pthread_equal(found->thread, thread))
            found = found->next;
        return found;
    }

    /* False if that would close a circle. So the list never has one, and the walk ends. */
    static bool enlist(waiter &self) noexcept
    {
        std::lock_guard<std::mutex> listed(mutex_);
        pthread_t last = self.awaited->thread_;
        const waiter *harmless = nullptr;
        while (const waiter *other = waiter_on(last)) {
            if (!other->will_free)
                harmless = other;
            last = other->awaited->thread_;
        }
        if (pthread_equal(last, self.thread)) {
            if (!self.will_free || !harmless)
                return false;
            /* It will look again, and find that it is now the one to close the circle. */
            wake_if([&](const waiter &other) { return &other == harmless; });
        }
        self.next = std::exchange(waiters_, &self);
        return true;
    }

    template <class Test> static bool wake_if(Test test) noexcept
    {
        bool any = false;
        for (waiter **link = &waiters_; *link;) {
            waiter &other = **link;
            if (test(other)) {
                *link = other.next;
                other.awaited = nullptr;
                other.woken.notify_one();
                any = true;
            } else {
                link = &other.next;
            }
        }
        return any;
    }

    /* One list for the process, as a circle may cross queues. Only a call that waits uses it. */
    static inline std::mutex mutex_;
    static inline waiter *waiters_ = nullptr;

    pthread_t thread_ = pthread_self();
    bool awaited_ = false;
};

/* Takes `node` out of a list that has it. */
template <class Node> void unlink(Node *&first, const Node &node) noexcept
{
    Node **link = &first;
    while (*link != &node)
        link = &(*link)->next;
    *link = node.next;
}

} // namespace dq::detail

#endif
