#include "sparse_tables.h"

#include <stdlib.h>
#include <string.h>

typedef struct job {
    int32_t head, line, first, count;
} job;

/* Only counts them if `jobs` is NULL. */
static int64_t list_jobs(const ptl_pattern *pattern, int job_blocks, job *jobs)
{
    int64_t listed = 0;
    for (int64_t line = 0; line < pattern->heads * pattern->lines; line++) {
        int32_t first = pattern->starts[line];
        const int32_t end = pattern->starts[line + 1];
        if (first == end && job_blocks != PTL_CL_WHOLE_LINES)
            continue;
        do {
            const int32_t count = job_blocks == PTL_CL_WHOLE_LINES
                                      ? end - first
                                      : (int32_t)ptl_min(job_blocks, end - first);
            if (jobs)
                jobs[listed] = (job){(int32_t)(line / pattern->lines),
                                     (int32_t)(line % pattern->lines), first, count};
            listed++;
            first += count;
        } while (first < end);
    }
    return listed;
}

static int longest_first(const void *left, const void *right)
{
    const job *x = left;
    const job *y = right;
    if (x->head != y->head)
        return x->head - y->head;
    return x->count != y->count ? y->count - x->count : x->line - y->line;
}

static portile_status upload(ptl_cl_device *device, const ptl_pattern *pattern,
                             ptl_cl_tables *tables)
{
    tables->jobs = list_jobs(pattern, tables->job_blocks, NULL);
    const size_t block_bytes = (size_t)pattern->count * sizeof(ptl_block);
    const size_t bytes = (size_t)tables->jobs * sizeof(job) + block_bytes;
    job *jobs = malloc(bytes);
    if (!jobs)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a layout's %zu bytes of tables",
                        bytes);
    list_jobs(pattern, tables->job_blocks, jobs);
    if (tables->job_blocks == PTL_CL_WHOLE_LINES)
        qsort(jobs, (size_t)tables->jobs, sizeof(job), longest_first);
    memcpy(jobs + tables->jobs, pattern->blocks, block_bytes);
    /* Copying at creation, unlike a write, doesn't wait for the queue. */
    cl_int error = CL_SUCCESS;
    tables->buffer = ptl_cl.CreateBuffer(device->context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                                         bytes, jobs, &error);
    free(jobs);
    return ptl_cl_check(device, error, "uploading a layout");
}

portile_status ptl_cl_get_tables(ptl_cl_device *device, ptl_pattern *pattern, int job_blocks,
                                 const ptl_cl_tables **tables)
{
    for (*tables = pattern->tables; *tables; *tables = (*tables)->next) {
        if ((*tables)->job_blocks == job_blocks)
            return PORTILE_OK;
    }
    ptl_cl_tables *made = malloc(sizeof *made);
    if (!made)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a layout's tables");
    *made = (ptl_cl_tables){.next = pattern->tables, .job_blocks = job_blocks};
    const portile_status status = upload(device, pattern, made);
    if (status != PORTILE_OK) {
        free(made);
        return status;
    }
    *tables = pattern->tables = made;
    return PORTILE_OK;
}

void ptl_cl_release_tables(void *state, void *tables)
{
    (void)state;
    for (ptl_cl_tables *each = tables; each;) {
        ptl_cl_tables *next = each->next;
        if (!ptl_cl_is_forked())
            (void)ptl_cl.ReleaseMemObject(each->buffer);
        free(each);
        each = next;
    }
}
