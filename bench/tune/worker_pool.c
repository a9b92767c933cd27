#include "worker_pool.h"

#include "trial.h"
#include "wire.h"

#include <errno.h>

static const request ask_device = {.asked = ASK_DEVICE};

static bool is_running(const worker_process *one)
{
    return one->self.process != 0;
}

static void stop_and_describe(worker_process *one, char ending[ENDING_SIZE])
{
    child_kill(&one->self);
    (void)child_finish(&one->self, ending);
    one->has_device = false;
}

static void stop(worker_process *one)
{
    char ending[ENDING_SIZE];
    if (is_running(one))
        stop_and_describe(one, ending);
}

static bool start(const worker_pool *workers, worker_process *one)
{
    return child_start(&one->self, worker_serve, &workers->brief);
}

/* If the child is gone, collecting says so. */
static void post(const worker_process *one, const request *asked)
{
    (void)send_request(one->self.link, asked);
}

/* After a fault the device's state is in doubt, so the next request gets a new child. */
static void collect(worker_process *one, double deadline, reply *answer)
{
    if (child_await(&one->self, 1, deadline - clock_seconds()) < 0) {
        answer->status = LATE;
        SET_TEXT(answer->note, "the time ran out");
    } else if (!receive_reply(one->self.link, answer)) {
        char ending[ENDING_SIZE];
        stop_and_describe(one, ending);
        answer->status = FAULTY;
        SET_TEXT(answer->note, "its process %s", ending);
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
    if (!is_running(first)) {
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
        if (!is_running(&workers->processes[i]) && start(workers, &workers->processes[i]))
            post(&workers->processes[i], &ask_device);
    for (int i = 1; i < count; i++) {
        worker_process *helper = &workers->processes[i];
        if (is_running(helper) && !helper->has_device)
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
    *workers = (worker_pool){.as_executor = {clock_seconds, ask, compile, jobs},
                             .brief = {device, wanted}};
}

void worker_pool_close(worker_pool *workers)
{
    for (int i = 0; i < MAX_WORKERS; i++)
        stop(&workers->processes[i]);
}
