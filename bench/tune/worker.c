#include "worker.h"

#include "cl/gemm/tuning/tuning.h"
#include "survey.h"
#include "trial.h"
#include "wire.h"

#include <stdlib.h>

typedef struct worker {
    const selection *wanted;
    target where;
    ptl_cl_tuning stored; /* the file's entries, which trials replace with their own */
    fixture loaded;
    bench_case loaded_case; /* has no name unless the fixture has its values */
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
    const ptl_cl_device *device = target_cl_device(&self->where);
    self->stored = device->tuning;
    ptl_cl_write_device_line(device, answer->device.line);
    cl_uint mhz;
    if (target_query(&self->where, CL_DEVICE_MAX_CLOCK_FREQUENCY, &mhz, sizeof mhz))
        answer->device.mhz = mhz;
}

static outcome load_fixture(worker *self, const request *asked)
{
    const bench_case *subject = &asked->subject;
    if (is_same_case(&self->loaded_case, subject))
        return OUTCOME_OK;
    fixture_close(&self->loaded);
    const bool with_values = asked->asked != ASK_COMPILE;
    const outcome status = fixture_open(&self->loaded, &self->where, &subject->task, with_values);
    self->loaded_case = status == OUTCOME_OK && with_values ? *subject : (bench_case){0};
    return status;
}

static outcome work_on(worker *self, const request *asked, reply *answer)
{
    const outcome status = load_fixture(self, asked);
    if (status != OUTCOME_OK)
        return status;
    if (asked->asked == ASK_SURVEY)
        return survey_workload(&self->loaded, &asked->subject, &self->stored, self->wanted,
                               &answer->found);
    return trial_run(&self->loaded, asked, answer);
}

static void answer_request(worker *self, const request *asked, reply *answer)
{
    const outcome status = work_on(self, asked, answer);
    if (status == OUTCOME_OK)
        return;
    const bool is_unfit = (status == OUTCOME_REFUSED || status == OUTCOME_SKIPPED) &&
                          portile_device_wait(self->where.device) == PORTILE_OK;
    answer->status = is_unfit ? UNFIT : FAULTY;
    SET_TEXT(answer->note, "%s", self->loaded.portile.note);
}

void worker_serve(channel parent, const void *brief)
{
    static worker self;
    static reply answer;
    const worker_brief *given = brief;
    request asked;
    self.wanted = given->wanted;
    while (receive_request(parent, &asked)) {
        memset(&answer, 0, sizeof answer);
        if (asked.asked == ASK_DEVICE)
            open_device(&self, given->device, &answer);
        else
            answer_request(&self, &asked, &answer);
        if (!send_reply(parent, asked.asked, &answer))
            break;
    }
    _Exit(EXIT_OK);
}
