/* The real executor on PoCL: its verdicts, never its times. */
#include "bench/tune/trial.h"
#include "bench/tune/worker_pool.h"
#include "tests/support.h"

#include <signal.h>
#include <stdlib.h>

enum { AMPLE_SECONDS = 200 };

/* The state of one forked test. */
static worker_pool workers;
static request asked;
static reply answer;

static verdict ask_within(question what, double seconds)
{
    asked.asked = what;
    workers.as_executor.ask(&workers.as_executor, &asked, clock_seconds() + seconds, &answer);
    return answer.status;
}

#define assert_verdict(what, expected) \
    ck_assert_msg(ask_within(what, AMPLE_SECONDS) == (expected), "%s", answer.note)

static void survey_a_product(void)
{
    static const char *names[] = {"gemm-f32-200", "gemm-f32-208", "gemm-f32-212"};
    static const selection wanted = {.patterns = names, .pattern_count = COUNT(names)};
    const case_list chosen = select_cases(&wanted, NULL);
    asked = (request){.subject = chosen.cases[0], .choice_count = 2};
    free(chosen.cases);
    worker_pool_open(&workers, POCL, &wanted, 2);
    assert_verdict(ASK_SURVEY, ANSWERED);
    asked.products = answer.found.products;
    asked.choices[0].tile = (ptl_tile){"fma", 96, 128, 64, 6, 16, 1, 1, 14};
}

static void close_workers(void)
{
    worker_pool_close(&workers);
}

FIXTURE(survey_a_product, close_workers)

TEST(a_sound_tile_passes_every_stage)
{
    ck_assert_ptr_nonnull(ptl_cl_find_in_space(&answer.found.candidates, &asked.choices[0].tile));
    ck_assert_int_eq(answer.found.neighbour_count, 1);
    ck_assert_str_eq(answer.found.neighbours[0].workload, "gemm-f32-208");
    asked.asked = ASK_COMPILE;
    workers.as_executor.compile(&workers.as_executor, (request[]){asked, asked}, 2,
                                clock_seconds() + AMPLE_SECONDS);
    ck_assert(workers.processes[1].has_device);
    assert_verdict(ASK_SCREEN, ANSWERED);
    assert_verdict(ASK_RACE, ANSWERED);
    assert_verdict(ASK_CHECK, ANSWERED);
}

TEST(a_wrong_tile_is_caught_when_it_is_screened)
{
    asked.choices[0].tile.n = 72; /* its parts leave eight columns out */
    assert_verdict(ASK_SCREEN, FAULTY);
}

TEST(a_crash_or_a_hang_costs_one_answer)
{
    ck_assert_int_gt(workers.processes[0].self.process, 0);
    kill((pid_t)workers.processes[0].self.process, SIGKILL);
    assert_verdict(ASK_SCREEN, FAULTY);
    ck_assert_ptr_nonnull(strstr(answer.note, "crashed"));
    assert_verdict(ASK_SCREEN, ANSWERED);
    kill((pid_t)workers.processes[0].self.process, SIGSTOP);
    ck_assert_int_eq(ask_within(ASK_SCREEN, 0.05), LATE);
    assert_verdict(ASK_SCREEN, ANSWERED);
}
