#include "worker_pool.h"

#include "trial.h"
#include "worker.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

static const request ask_device = {.asked = ASK_DEVICE};

/* Returns how it ended, as waitpid() does. */
static int stop(worker_process *one)
{
    int status = 0;
    if (one->process) {
        kill(one->process, SIGKILL);
        close(one->socket);
        while (waitpid(one->process, &status, 0) < 0 && errno == EINTR) {
        }
    }
    *one = (worker_process){0};
    return status;
}

static bool start(const worker_pool *workers, worker_process *one)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    fflush(NULL);
    const pid_t process = fork();
    if (process == 0) {
#ifdef __linux__
        prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
        close(ends[0]);
        worker_serve(ends[1], workers->device, workers->wanted);
        _exit(EXIT_OK);
    }
    close(ends[1]);
    if (process < 0)
        close(ends[0]);
    else
        *one = (worker_process){process, ends[0], false};
    return process > 0;
}

/* If the child is gone, collecting says so. */
static void post(const worker_process *one, const request *asked)
{
    (void)send(one->socket, asked, sizeof *asked, MSG_NOSIGNAL);
}

static bool awaits_answer(const worker_process *one, double deadline)
{
    struct pollfd waiting = {.fd = one->socket, .events = POLLIN};
    int ready;
    do
        ready = poll(&waiting, 1, (int)ceil(fmax(deadline - clock_seconds(), 0) * 1e3));
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}

/* After a fault the device's state is in doubt, so the next request gets a new child. */
static void collect(worker_process *one, double deadline, reply *answer)
{
    if (!awaits_answer(one, deadline)) {
        answer->status = LATE;
        SET_TEXT(answer->note, "the time ran out");
    } else if (recv(one->socket, answer, sizeof *answer, MSG_WAITALL) != sizeof *answer) {
        const int ending = stop(one);
        answer->status = FAULTY;
        SET_TEXT(answer->note, "its process crashed (%s)",
                 WIFSIGNALED(ending) ? strsignal(WTERMSIG(ending)) : "it exited");
    }
    if (answer->status == LATE || answer->status == FAULTY)
        stop(one);
}

static void collect_device(worker_process *one, double deadline, reply *answer)
{
    collect(one, deadline, answer);
    one->has_device = answer->status == ANSWERED;
    if (!one->has_device)
        stop(one);
}

static void ask(executor *self, const request *asked, double deadline, reply *answer)
{
    worker_pool *workers = (worker_pool *)self;
    worker_process *first = &workers->processes[0];
    if (!first->process) {
        if (!start(workers, first)) {
            answer->status = UNFIT;
            SET_TEXT(answer->note, "can't start a process: %s", strerror(errno));
            return;
        }
        post(first, &ask_device);
        collect_device(first, deadline, answer);
        if (!first->has_device || asked->asked == ASK_DEVICE)
            return;
    }
    post(first, asked);
    collect(first, deadline, answer);
}

/* A helper that can't open the device, as on a card with little memory, ends all helping. */
static void start_helpers(worker_pool *workers, int count, double deadline, reply *answer)
{
    for (int i = 1; i < count; i++)
        if (!workers->processes[i].process && start(workers, &workers->processes[i]))
            post(&workers->processes[i], &ask_device);
    for (int i = 1; i < count; i++) {
        worker_process *helper = &workers->processes[i];
        if (helper->process && !helper->has_device)
            collect_device(helper, deadline, answer);
        if (!helper->has_device)
            workers->as_executor.batch = 1;
    }
    for (int i = workers->as_executor.batch; i < count; i++)
        stop(&workers->processes[i]);
}

/* Only a short cut: whatever goes wrong here shows again when the candidate is screened. All are
 * done before this returns, so that no compiler disturbs a timing. */
static void compile(executor *self, const request *asked, int count, double deadline)
{
    worker_pool *workers = (worker_pool *)self;
    static reply ignored;
    start_helpers(workers, count, deadline, &ignored);
    for (int i = 0; i < count; i++)
        if (workers->processes[i].has_device)
            post(&workers->processes[i], &asked[i]);
    for (int i = 0; i < count; i++)
        if (workers->processes[i].has_device)
            collect(&workers->processes[i], deadline, &ignored);
}

void worker_pool_open(worker_pool *workers, const char *device, const selection *wanted, int jobs)
{
    /* An inherited "ignore" would discard the children's exit statuses. */
    signal(SIGCHLD, SIG_DFL);
    *workers = (worker_pool){
        .as_executor = {clock_seconds, ask, compile, jobs}, .device = device, .wanted = wanted};
}

void worker_pool_close(worker_pool *workers)
{
    for (int i = 0; i < MAX_WORKERS; i++)
        stop(&workers->processes[i]);
}
