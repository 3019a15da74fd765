/* Part of <delayq.hpp>: when the functions of a dq::timer are replaced and destroyed. */
#ifndef DELAYQ_FUNCTIONS_HPP
#define DELAYQ_FUNCTIONS_HPP

#include <delayq/core.hpp>
#include <delayq/task.hpp>

namespace dq
{
inline namespace v1_3
{
namespace detail
{

/*
 * It is apart from its timer, as a function or its destructor may destroy that. The queue's lock
 * guards it, except that a run picks its function with no lock. So `given` is left alone while the
 * C timer is running and `begun` is false.
 */
struct functions {
    std::shared_ptr<core> owner;
    std::shared_ptr<functions> self; /* The timer's share. */
    delayq_timer *timer = nullptr;   /* Null once it is destroyed. */
    delayq_id id = 0;
    functions *next = nullptr;  /* Among the owner's open timers. */
    functions **link = nullptr; /* What points to it there. Null once it is closed. */
    task fixed;                 /* The constructor's. */
    task given;                 /* A start's, which runs in place of that. */
    bool has_given = false;     /* It stays true while a run has borrowed `given`. */
    int disposals = 0;          /* Threads that are in `dispose`. */
    std::atomic<bool> begun = false;
    std::atomic<bool> orphaned = false; /* The run that is in progress must destroy `fixed`. */

    /* The C timer's function. A debugger shows the type in its name. */
    template <class Function> static void call(delayq_timer *, void *arg)
    {
        auto *due = static_cast<functions *>(arg);
        core &served = *due->owner; /* The caller of run or dispatch has a share. */
        served.carry(catch_from([due] { run(*due).call(); }));
    }

    void add_to_owner() noexcept
    {
        link = &owner->open_timers;
        next = std::exchange(*link, this);
        if (next)
            next->link = &next;
    }

    void remove_from_owner() noexcept
    {
        if (link && next)
            next->link = link;
        if (link)
            *std::exchange(link, nullptr) = next;
    }

    /* Leaves the timer stopped, with no given function. Returns whether that prevented a run. */
    bool cancel(lock &held) noexcept
    {
        bool prevented = false;
        bool waited = false;
        for (bool first = true; timer; first = false) {
            int found = delayq_timer_stop(timer);
            prevented |= is_started(found);
            if (found < 0 ? first : must_wait(found, waited)) {
                held.release_during(self, [&, awaited = timer] {
                    prevented |= is_started(delayq_timer_stop_wait(awaited));
                });
                waited = true;
            } else if (found == -ECHILD || !std::exchange(has_given, false)) {
                break;
            } else if (given) {
                prevented |= waited; /* The wait has undone a start. */
                waited = false;
                dispose(held, std::move(given));
            }
        }
        return prevented;
    }

    /* No run will begin again. If one is in progress, it destroys the functions as it ends. */
    void orphan(lock &held, bool running) noexcept
    {
        orphaned = true;
        if (running)
            return;
        task last = std::move(fixed);
        dispose(held, std::move(given));
        dispose(held, std::move(last));
    }

    static bool is_started(int found) noexcept
    {
        return found > 0 && (found & DELAYQ_TIMER_STARTED) != 0;
    }

    static bool is_running(int found) noexcept
    {
        return found > 0 && (found & DELAYQ_TIMER_RUNNING) != 0;
    }

  private:
    /* What goes on after a wait is the caller's own, or waits for it, or came later. */
    bool must_wait(int found, bool waited) const noexcept
    {
        return is_running(found) ? !waited || !begun : !waited && disposals > 0;
    }

    /* Destroys a function with the lock released, and other threads' cancels wait for that. */
    void dispose(lock &held, task unwanted) noexcept
    {
        if (!unwanted.has_destructor())
            return;
        disposals++;
        while_cancels_wait(owner->queue, id,
                           [&] { held.release_during(self, [&] { unwanted.reset(); }); });
        disposals--;
    }

    /* The destructor ends it, whether the function returned or threw. */
    class run
    {
      public:
        explicit run(functions &due) noexcept : of_(due.self), borrowed_(std::move(due.given))
        {
            due.begun.store(true, std::memory_order_release);
        }

        void call()
        {
            task &chosen = borrowed_ ? borrowed_ : of_->fixed;
            if (chosen) /* In a child of fork, a thread that is gone may have had it. */
                chosen();
        }

        ~run()
        {
            if (borrowed_ || of_->orphaned)
                of_->end_run(std::move(borrowed_));
            of_->begun.store(false, std::memory_order_release);
        }

      private:
        std::shared_ptr<functions> of_;
        task borrowed_;
    };

    /* A given function stays only for a run that is to come. The rest die after the lock. */
    void end_run(task borrowed) noexcept
    {
        task unwanted[2];
        lock held(*owner);
        if (!is_started(delayq_timer_get(timer, nullptr))) {
            has_given = false;
            unwanted[0] = std::move(given);
        } else if (has_given && !given) {
            given = std::move(borrowed);
        }
        if (orphaned)
            unwanted[1] = std::move(fixed);
    }
};

} // namespace detail
} // namespace v1_3
} // namespace dq

#endif
