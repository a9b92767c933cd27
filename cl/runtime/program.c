#include "program.h"

#include "compile.h"

#include <stdlib.h>

static portile_status create_kernel(ptl_cl_device *device, ptl_cl_program *program, int index)
{
    const ptl_cl_hardware *hardware = &device->hardware;
    cl_int error = CL_SUCCESS;
    program->kernels[index] =
        ptl_cl.CreateKernel(program->handle, program->spec.kernels[index], &error);
    PTL_TRY(ptl_cl_check(device, error, "creating a kernel"));
    size_t items = 0;
    error = ptl_cl.GetKernelWorkGroupInfo(program->kernels[index], hardware->id,
                                          CL_KERNEL_WORK_GROUP_SIZE, sizeof items, &items, NULL);
    /* Whatever the kernel, Mesa 22 says 32 and NVIDIA's driver 256. Both run any size that the
     * device allows; on NVIDIA, the register cap makes a group fit. */
    if (!hardware->is_llvmpipe && !hardware->nvidia_capability)
        program->max_items = (int)ptl_min(program->max_items, (int64_t)items);
    return ptl_cl_check(device, error, "asking for a kernel's limits");
}

static portile_status build(ptl_cl_device *device, ptl_cl_program *program)
{
    const ptl_cl_spec *spec = &program->spec;
    PTL_TRY(ptl_cl_compile(device, spec, &program->handle));
    for (int i = 0; i < PTL_CL_PROGRAM_KERNELS && spec->kernels[i]; i++)
        PTL_TRY(create_kernel(device, program, i));
    if (program->max_items < spec->items)
        return ptl_fail(PORTILE_UNSUPPORTED, "%s needs %d work-items, and the driver allows it %d",
                        spec->root->path, spec->items, program->max_items);
    return PORTILE_OK;
}

static void release_kernels(ptl_cl_program *program)
{
    for (int i = 0; i < PTL_CL_PROGRAM_KERNELS; i++) {
        if (program->kernels[i])
            (void)ptl_cl.ReleaseKernel(program->kernels[i]);
        program->kernels[i] = NULL;
    }
    if (program->handle)
        (void)ptl_cl.ReleaseProgram(program->handle);
    program->handle = NULL;
}

void ptl_cl_reject_program(ptl_cl_device *device, ptl_cl_program *program)
{
    release_kernels(program);
    device->has_rejects = true;
    ptl_log(PORTILE_LOG_WARNING, "%s passes over a kernel: %s", device->hardware.info.name,
            ptl_error_sentence());
}

static portile_status make(ptl_cl_device *device, const ptl_cl_spec *spec, ptl_cl_program **made)
{
    ptl_cl_program *program = malloc(sizeof *program);
    if (!program)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a kernel");
    *program = (ptl_cl_program){
        .number = device->programs_made++, .max_items = device->hardware.max_items, .spec = *spec};
    const portile_status status = build(device, program);
    if (status == PORTILE_UNSUPPORTED) {
        ptl_cl_reject_program(device, program);
    } else if (status != PORTILE_OK) {
        release_kernels(program);
        free(program);
        return status;
    }
    *made = program;
    return PORTILE_OK;
}

/* Moves the program to the front, so that those in use are found soon. */
static portile_status find_or_make(ptl_cl_device *device, const ptl_cl_spec *spec,
                                   ptl_cl_program **program)
{
    ptl_cl_program **link = &device->programs;
    while (*link && !ptl_cl_same_spec(&(*link)->spec, spec))
        link = &(*link)->next;
    *program = *link;
    if (*link)
        *link = (*link)->next;
    else
        PTL_TRY(make(device, spec, program));
    (*program)->next = device->programs;
    device->programs = *program;
    return PORTILE_OK;
}

bool ptl_cl_was_rejected(const ptl_cl_device *device, const ptl_cl_spec *spec)
{
    for (const ptl_cl_program *each = device->programs; each; each = each->next) {
        if (!each->handle && ptl_cl_same_spec(&each->spec, spec))
            return true;
    }
    return false;
}

/* A compiler that rejects all may only be short of memory or disk for now, so the rejections from
 * `first_number` on are forgotten. */
static portile_status give_up(ptl_cl_device *device, int64_t first_number)
{
    bool has_reason = false;
    for (ptl_cl_program **link = &device->programs; *link;) {
        ptl_cl_program *each = *link;
        if (each->handle || each->number < first_number) {
            link = &each->next;
            continue;
        }
        has_reason = true;
        *link = each->next;
        free(each);
    }
    return ptl_fail(PORTILE_DRIVER_ERROR, "%s can run no kernel for this: %s",
                    device->hardware.info.name,
                    has_reason ? ptl_error_sentence() : "each is too large or was rejected before");
}

ptl_cl_limits ptl_cl_limits_of(const ptl_cl_device *device)
{
    return (ptl_cl_limits){.max_items = device->hardware.max_items,
                           .allows_ptx = device->unit_local_bytes[PTL_CL_MMA] > 0};
}

/* Takes the least step that may help. */
static void tighten(const ptl_cl_program *rejected, ptl_cl_limits *limits)
{
    if (rejected->max_items < rejected->spec.items)
        limits->max_items = rejected->max_items;
    else if (limits->allows_ptx)
        limits->allows_ptx = false;
    else if (!limits->wants_plainest)
        limits->wants_plainest = true;
    else
        limits->max_items = rejected->spec.items / 2;
}

portile_status ptl_cl_choose_programs(ptl_cl_device *device, ptl_cl_chooser choose, void *context,
                                      int count, ptl_cl_program **programs)
{
    const int64_t first_number = device->programs_made;
    ptl_cl_limits limits = ptl_cl_limits_of(device);
    for (int taken = 0; taken < count;) {
        ptl_cl_spec specs[PTL_CL_MOST_PROGRAMS];
        specs[0].root = NULL;
        PTL_TRY(choose(context, &limits, specs));
        if (!specs[0].root)
            return give_up(device, first_number);
        for (taken = 0; taken < count; taken++) {
            if (!specs[taken].root)
                return PORTILE_OK;
            PTL_TRY(find_or_make(device, &specs[taken], &programs[taken]));
            if (!programs[taken]->handle) {
                tighten(programs[taken], &limits);
                break;
            }
        }
    }
    return PORTILE_OK;
}

portile_status ptl_cl_get_program(ptl_cl_device *device, const ptl_cl_spec *spec, int *items,
                                  ptl_cl_program **program)
{
    const int64_t first_number = device->programs_made;
    PTL_TRY(find_or_make(device, spec, program));
    if (!(*program)->handle)
        return give_up(device, first_number);
    while (*items > (*program)->max_items)
        *items /= 2;
    return PORTILE_OK;
}

portile_status ptl_cl_get_optional_program(ptl_cl_device *device, const ptl_cl_spec *spec,
                                           ptl_cl_program **program)
{
    PTL_TRY(find_or_make(device, spec, program));
    if (!(*program)->handle)
        *program = NULL;
    return PORTILE_OK;
}

void ptl_cl_free_programs(ptl_cl_device *device)
{
    while (device->programs) {
        ptl_cl_program *first = device->programs;
        device->programs = first->next;
        if (!ptl_cl_is_forked())
            release_kernels(first);
        free(first);
    }
}
