/* The lines that end a run of the shape sets, which only a GPU's peers can give. */
#include "bench/cli/cli.h"
#include "bench/harness/output/output.h"
#include "tests/support.h"

TEST(a_set_is_judged_by_the_best_peer_that_did_its_work)
{
    results all = {0};
    SET_TEXT(results_add_device(&all)->name, "gpu");
    static const struct {
        const char *workload, *implementation;
        double ms;
        bool same_work;
    } rows[] = {{"model-a", "portile", 1, true},    {"model-a", "cublas", 3, true},
                {"model-a", "clblast", 2, true},    {"model-b", "portile", 4, true},
                {"model-b", "cublas", 2, true},     {"model-b", "clblast", 1, false},
                {"model-c", "portile", 1, true},    {"random-00", "portile", 9, true},
                {"gemm-f16-8", "portile", 9, true}, {"gemm-f16-8", "cublas", 1, true}};
    for (int i = 0; i < COUNT(rows); i++) {
        result *row = results_add_row(&all);
        *row = (result){.device = "gpu", .ms = rows[i].ms, .same_work = rows[i].same_work};
        SET_TEXT(row->workload, "%s", rows[i].workload);
        SET_TEXT(row->implementation, "%s", rows[i].implementation);
        SET_TEXT(row->shape, "M=%d", i);
    }
    char text[256] = "";
    FILE *stream = fmemopen(text, sizeof text, "w");
    ck_assert_ptr_nonnull(stream);
    print_set_summaries(stream, &all);
    ck_assert_int_eq(fclose(stream), 0);
    ck_assert_str_eq(text, "\nmodel-* on gpu, 2 beside the best peer: median 1.25x, worst 0.50x\n"
                           "  at model-b: M=3\n");
    results_free(&all);
}
