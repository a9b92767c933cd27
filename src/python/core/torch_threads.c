#include "torch_threads.h"

#include "devices.h"
#include "hooks.h"

#include <dlfcn.h>

/* From PyTorch's stable C interface, since 2.10. Both return 0 on success. */
typedef void range_fn(int64_t first, int64_t end, void *context);
static int32_t (*torch_parallel_for)(int64_t first, int64_t end, int64_t grain, range_fn *run,
                                     void *context);
static int32_t (*torch_get_num_threads)(uint32_t *threads);

typedef struct loop {
    portile_task task;
    void *context;
} loop;

static void run_range(int64_t first, int64_t end, void *context)
{
    const loop *self = context;
    for (int64_t index = first; index < end; index++)
        self->task(self->context, (int32_t)index);
}

static void parallel_for(void *Py_UNUSED(user), int32_t count, portile_task task, void *context)
{
    /* It fails only if a task throws. */
    (void)torch_parallel_for(0, count, 1, run_range, &(loop){task, context});
}

static int32_t count_threads(void *Py_UNUSED(user))
{
    uint32_t threads = 1;
    (void)torch_get_num_threads(&threads);
    return (int32_t)threads;
}

static bool find_functions(void)
{
    void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return false;
    *(void **)&torch_parallel_for = dlsym(library, "torch_parallel_for");
    *(void **)&torch_get_num_threads = dlsym(library, "torch_get_num_threads");
    return torch_parallel_for && torch_get_num_threads;
}

/* OpenMP hangs in a forked child if the parent has used it. The fork may have come before this
 * module was loaded, so only Linux can tell: it is a flag in the ninth field of the status. */
static bool may_be_forked(void)
{
    enum { FORKED_WITHOUT_EXEC = 0x40, FIELDS_AFTER_NAME = 7 };
    char status[256] = "";
    FILE *file = fopen("/proc/self/stat", "re");
    if (file) {
        (void)!fread(status, 1, sizeof status - 1, file);
        (void)fclose(file);
    }
    const char *field = strrchr(status, ')');
    for (int i = 0; field && i < FIELDS_AFTER_NAME; i++)
        field = strchr(field + 1, ' ');
    return !field || strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC;
}

static bool user_chose_threads(void)
{
    const char *text = getenv("PORTILE_THREADS");
    return text && strtol(text, NULL, 10) != 0;
}

bool borrow_torch_threads(void)
{
    static bool is_settled;
    static PyObject *name;
    if (is_settled)
        return true;
    if (!name)
        name = PyUnicode_InternFromString("torch._C");
    const int is_imported = name ? PyDict_Contains(PyImport_GetModuleDict(), name) : -1;
    if (is_imported <= 0)
        return is_imported == 0;
    is_settled = true;
    if (user_chose_threads() || may_be_forked() || !find_functions())
        return true;
    portile_device *device = host_device();
    if (!device)
        return false;
    portile_thread_pool pool = PORTILE_THREAD_POOL_INIT;
    pool.count_threads = count_threads;
    pool.parallel_for = parallel_for;
    portile_status status;
    WITHOUT_GIL(status = portile_device_set_thread_pool(device, &pool));
    return succeeded(status);
}
