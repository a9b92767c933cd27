#include "worker.h"

#include "cl/gemm/tuning/tuning.h"
#include "src/handles.h"
#include "survey.h"
#include "trial.h"

#include <sys/socket.h>

typedef struct worker {
    const selection *wanted;
    target where;
    ptl_cl_tuning stored; /* the file's entries, which trials replace with their own */
    stage set;
    contest staged; /* has no name unless the stage has its values */
} worker;

static void open_device(worker *self, const char *name, reply *answer)
{
    if (!target_open(name, &self->where)) {
        answer->status = UNFIT;
        SET_TEXT(answer->note, "%s", portile_last_error());
        return;
    }
    answer->device.info = self->where.info;
    if (target_is_host(&self->where))
        return;
    const ptl_cl_device *device = self->where.device->state;
    self->stored = device->tuning;
    ptl_cl_write_device_line(device, answer->device.line);
    cl_uint mhz;
    if (target_query(&self->where, CL_DEVICE_MAX_CLOCK_FREQUENCY, &mhz, sizeof mhz))
        answer->device.mhz = mhz;
}

static outcome set_stage(worker *self, const request *asked)
{
    const contest *entered = &asked->entered;
    if (strcmp(self->staged.workload, entered->workload) == 0 &&
        self->staged.is_small == entered->is_small &&
        self->staged.task.precision == entered->task.precision)
        return OUTCOME_OK;
    stage_close(&self->set);
    const bool with_values = asked->asked != ASK_COMPILE;
    const outcome status = stage_open(&self->set, &self->where, &entered->task, with_values);
    self->staged = status == OUTCOME_OK && with_values ? *entered : (contest){0};
    return status;
}

static outcome work_on(worker *self, const request *asked, reply *answer)
{
    static outcome (*const trials[])(stage *, const request *,
                                     reply *) = {[ASK_COMPILE] = trial_compile,
                                                 [ASK_SCREEN] = trial_screen,
                                                 [ASK_RACE] = trial_race,
                                                 [ASK_CHECK] = trial_check};
    const outcome status = set_stage(self, asked);
    if (status != OUTCOME_OK)
        return status;
    if (asked->asked == ASK_SURVEY)
        return survey_workload(&self->set, &asked->entered, &self->stored, self->wanted,
                               &answer->found);
    return trials[asked->asked](&self->set, asked, answer);
}

static void answer_request(worker *self, const request *asked, reply *answer)
{
    const outcome status = work_on(self, asked, answer);
    if (status == OUTCOME_OK)
        return;
    const bool is_unfit = (status == OUTCOME_REFUSED || status == OUTCOME_SKIPPED) &&
                          portile_device_wait(self->where.device) == PORTILE_OK;
    answer->status = is_unfit ? UNFIT : FAULTY;
    SET_TEXT(answer->note, "%s", self->set.portile.note);
}

void worker_serve(int socket, const char *device, const selection *wanted)
{
    static worker self;
    static reply answer;
    request asked;
    self.wanted = wanted;
    while (recv(socket, &asked, sizeof asked, MSG_WAITALL) == sizeof asked) {
        memset(&answer, 0, sizeof answer);
        if (asked.asked == ASK_DEVICE)
            open_device(&self, device, &answer);
        else
            answer_request(&self, &asked, &answer);
        if (send(socket, &answer, sizeof answer, MSG_NOSIGNAL) != sizeof answer)
            return;
    }
}
