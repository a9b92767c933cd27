#include "posix.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

void system_start(int argc, char **argv)
{
    (void)argc, (void)argv;
}

bool name_release(char *text, size_t size)
{
    FILE *file = fopen("/etc/os-release", "r");
    if (!file)
        return false;
    char line[256];
    char name[128] = "";
    while (fgets(line, sizeof line, file) && sscanf(line, "PRETTY_NAME=\"%127[^\"]", name) != 1) {
    }
    fclose(file);
    format_text(text, size, "%s", name);
    return *name;
}

/* Unlike an exec, a fork stays inside QEMU or Valgrind. */
pid_t start_process(const int ends[2], child_task task, const void *options)
{
    const pid_t process = fork();
    if (process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(ends[0]);
        task((channel){ends[1], ends[1]}, options);
        exit(EXIT_OK);
    }
    return process;
}

void run_if_child(child_task task, const void *options)
{
    (void)task, (void)options;
}
