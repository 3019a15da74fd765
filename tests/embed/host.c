/* Two plugins each use their own delayq, and leave nothing behind. Usage: host PLUGIN PLUGIN */
#include "../support/expect.h"

#include <dlfcn.h>
#include <stddef.h>
#include <sys/wait.h>
#include <unistd.h>

typedef const char *version_fn(void);

static version_fn *call(void *library)
{
    version_fn *(*plugin)(void) = (version_fn * (*)(void)) dlsym(library, "plugin");
    EXPECT(plugin);
    return plugin();
}

int main(int argc, char **argv)
{
    EXPECT(argc == 3);
    void *first = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    void *second = dlopen(argv[2], RTLD_NOW | RTLD_GLOBAL);
    EXPECT(first && second);
    EXPECT(call(first) && call(second) && call(first) != call(second));

    EXPECT(dlclose(first) == 0 && !dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
    /* A fork handler that the first left behind would crash the child. */
    pid_t child = fork();
    if (child == 0)
        _exit(call(second) ? 0 : 1);
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    return 0;
}
