#include "cpu/gemm/stream.h"

#include "cpu/gemm/operand.h"
#include "cpu/gemm/survey.h"

void ptl_cpu_pack_for_stream(const ptl_cpu_task *task, ptl_cpu_range terms)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const bool is_a = plan->schedule == PTL_CPU_STREAMED_B;
    if (plan->unit.least_magnitude)
        (is_a ? ptl_cpu_survey_a : ptl_cpu_survey_b)(task, terms);
    if (is_a)
        ptl_cpu_pack_a(task, task->rows, terms, task->share + plan->share.packed_a);
    else
        ptl_cpu_pack_strided_b(task, terms, task->cols, task->share);
}

void ptl_cpu_stream_band(const ptl_cpu_task *task, ptl_cpu_range rows, ptl_cpu_range terms,
                         float *acc, bool accumulate)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    ptl_cpu_stream stream = {.rows = rows.count,
                             .cols = task->cols.count,
                             .depth = terms.count,
                             .panels = task->share,
                             .panel_stride = plan->panel_stride,
                             .acc_stride = plan->acc_stride,
                             .accumulate = accumulate};
    stream.acc = acc;
    if (plan->schedule == PTL_CPU_STREAMED_A) {
        stream.large =
            ptl_cpu_view_of_matrix(&plan->gemm.a, task->a_offset, rows.first, terms.first);
        stream.rows_after = plan->gemm.m - ptl_cpu_range_end(rows);
        ptl_cpu_note_least(&task->survey->least_a, plan->unit.stream_a(&stream));
    } else {
        stream.large =
            ptl_cpu_view_of_matrix(&plan->gemm.b, task->b_offset, terms.first, task->cols.first);
        stream.rows_after = task->end_k - ptl_cpu_range_end(terms);
        stream.packed_a = task->share + plan->share.packed_a;
        stream.a_stride = plan->a_stride;
        ptl_cpu_note_least(&task->survey->least_b, plan->unit.stream_b(&stream));
    }
}
