#include "summary.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

case_name name_case(const bench_case *subject)
{
    const bool is_default = subject->task.precision == PORTILE_PRECISION_DEFAULT;
    case_name name;
    SET_TEXT(name.text, "%s%s%s%s", subject->workload, is_default ? "" : " ",
             is_default ? "" : precision_name(subject->task.precision),
             subject->is_small ? " (small)" : "");
    return name;
}

static int compare_attempts(const void *left, const void *right)
{
    const attempt *a = left;
    const attempt *b = right;
    return (a->ms > b->ms) - (a->ms < b->ms);
}

void print_attempts(const finding *one, const device_facts *device)
{
    if (one->concluded == SKIPPED)
        return;
    attempt *sorted = must_allocate(one->attempt_count, sizeof *sorted);
    memcpy(sorted, one->attempts, one->attempt_count * sizeof *sorted);
    qsort(sorted, one->attempt_count, sizeof *sorted, compare_attempts);
    const double cycles_a_ms = device->mhz * 1e3 * (double)device->info.compute_units;
    printf("%s\n  %-62s %6s %9s %7s %6s\n", name_case(&one->subject).text, "candidate", "slices",
           "time, ms", "rate", "gain");
    for (const attempt *row = sorted; row < sorted + one->attempt_count; row++) {
        printf("  %-62s", name_choice(&row->choice).text);
        if (isfinite(row->ms))
            printf(" %6d %9.4g %7.1f %5.2fx", row->slices, row->ms,
                   one->flops / 2 / row->ms / cycles_a_ms, one->attempts[0].ms / row->ms);
        printf("%s%s\n", *row->note ? "  " : "", row->note);
    }
    putchar('\n');
    fflush(stdout);
    free(sorted);
}

static void print_finding(const finding *one, int width)
{
    static const char *const verbs[] = {[KEPT] = "kept", [TUNED] = "new", [UNTUNED] = "back to"};
    printf("%-*s ", width, name_case(&one->subject).text);
    if (one->concluded == SKIPPED) {
        printf("skipped: %s\n", one->note);
        return;
    }
    char tried[48];
    SET_TEXT(tried, "%zu/%zu", one->tried, one->candidates);
    printf("%10.4g %10.4g %5.2fx %7s  %s %s", one->before_ms, one->after_ms,
           one->before_ms / one->after_ms, tried, verbs[one->concluded],
           name_choice(&one->choice).text);
    if (one->concluded == KEPT && *one->note)
        printf(" (%s)", one->note);
    putchar('\n');
}

void print_findings(const finding *all, size_t count)
{
    int width = (int)strlen("workload");
    for (size_t i = 0; i < count; i++)
        width = (int)ptl_max(width, (int64_t)strlen(name_case(&all[i].subject).text));
    printf("%-*s %10s %10s %6s %7s  %s\n", width, "workload", "before, ms", "after, ms", "gain",
           "tried", "choice");
    for (size_t i = 0; i < count; i++)
        print_finding(&all[i], width);
}
