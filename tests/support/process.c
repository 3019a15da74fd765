/* Runs the project's programs as a user would. */
#include "process.h"

#include "check.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct process process_start(const char *command)
{
    char script[1024];
    int length = snprintf(script, sizeof(script), "exec $EMULATOR %s/%s", BUILD_DIR, command);
    assert_in_range(length, 1, sizeof(script) - 1);
    int pipes[3][2];
    for (int i = 0; i < 3; i++)
        assert_ok(pipe2(pipes[i], O_CLOEXEC));
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGPIPE, SIG_DFL);
        for (int i = 0; i < 3; i++)
            dup2(pipes[i][i != STDIN_FILENO], i);
        execl("/bin/sh", "sh", "-c", script, (char *)NULL);
        _exit(127);
    }
    for (int i = 0; i < 3; i++)
        close(pipes[i][i != STDIN_FILENO]);
    return (struct process){pid, pipes[0][1], pipes[1][0], pipes[2][0]};
}

const char *read_line(int fd)
{
    static char line[1024];
    for (size_t length = 0; length < sizeof(line); length++) {
        assert_true(is_readable(fd, PATIENCE));
        assert_equal(read(fd, &line[length], 1), 1);
        if (line[length] == '\n') {
            line[length] = '\0';
            return line;
        }
    }
    fail_msg("a line of output is too long");
    return NULL;
}

struct outcome process_finish(struct process *process)
{
    static char text[2][4 << 20];
    size_t length[2] = {0};
    struct pollfd streams[2] = {{process->out, POLLIN, 0}, {process->err, POLLIN, 0}};
    close(process->in);
    while (streams[0].fd >= 0 || streams[1].fd >= 0) {
        assert_true(poll(streams, 2, PATIENCE / DELAYQ_MS(1)) > 0);
        for (int i = 0; i < 2; i++) {
            if (!streams[i].revents)
                continue;
            ssize_t count = read(streams[i].fd, text[i] + length[i], sizeof(*text) - 1 - length[i]);
            assert_true(count >= 0);
            length[i] += (size_t)count;
            text[i][length[i]] = '\0';
            if (count == 0) {
                close(streams[i].fd);
                streams[i].fd = -1;
            }
        }
    }
    int status;
    assert_equal(waitpid(process->pid, &status, 0), process->pid);
    status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    return (struct outcome){status, text[0], length[0], text[1]};
}
