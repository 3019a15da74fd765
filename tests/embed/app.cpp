/* A parent project's program, in C++. It prints the library's version once an item is delivered. */
#include <delayq.hpp>
#include <iostream>
#include <string>

int main()
try {
    dq::queue<std::string> queue;
    queue.offer(std::chrono::milliseconds(1), delayq_version());
    std::cout << queue.take().value() << '\n';
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
