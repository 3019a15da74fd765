/* Linked into the Asio example with --wrap=close: closing a descriptor twice ends the program. */
#include "../support/expect.h"

int __real_close(int fd);
int __wrap_close(int fd);

int __wrap_close(int fd)
{
    EXPECT(__real_close(fd) == 0);
    return 0;
}
