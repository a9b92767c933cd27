#include "call.h"

#include "devices.h"
#include "hooks.h"
#include "result.h"
#include "src/report.h"
#include "staging.h"

bool expect_arguments(Py_ssize_t count, Py_ssize_t expected)
{
    if (count != expected)
        PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", expected, count);
    return count == expected;
}

static bool open_next(call *self, PyObject *given)
{
    const int index = self->opened++;
    const bool is_output = index == self->kind->input_count;
    return operand_open(&self->operands[index], given,
                        is_output ? "out" : self->kind->input_names[index], is_output);
}

static const char *dtype_name(int32_t dtype)
{
    static const char *const names[] = {
        [PORTILE_F32] = "float32", [PORTILE_F16] = "float16", [PORTILE_BF16] = "bfloat16"};
    return names[dtype];
}

/* The library checks these too, but its status doesn't tell a TypeError from a ValueError. */
static bool check_dtypes(const call *self)
{
    const operand *first = &self->operands[0];
    for (int i = 1; i < self->opened; i++) {
        const operand *other = &self->operands[i];
        const int32_t dtype = other->view.dtype;
        if (dtype != first->view.dtype && (!other->is_output || self->kind->keeps_dtype)) {
            PyErr_Format(PyExc_TypeError,
                         "%s is %s and %s is %s; convert one to the other's type, with "
                         ".astype() or PyTorch's .to()",
                         first->name, dtype_name(first->view.dtype), other->name,
                         dtype_name(dtype));
            return false;
        }
        if (other->is_output && self->result_dtype && dtype != self->result_dtype) {
            PyErr_Format(PyExc_TypeError,
                         "out is %s, but the result is %s; pass an out of that type",
                         dtype_name(dtype), dtype_name(self->result_dtype));
            return false;
        }
    }
    return true;
}

static portile_device_info info_of(PyObject *handle)
{
    portile_device_info info = PORTILE_DEVICE_INFO_INIT;
    (void)portile_device_get_info(device_of(handle), &info);
    return info;
}

static bool choose_device(call *self, PyObject *wanted)
{
    for (int i = 0; i < self->opened && wanted == Py_None && !self->device; i++)
        self->device = Py_XNewRef(self->operands[i].device);
    if (!self->device)
        self->device = find_device(wanted);
    if (!self->device)
        return false;
    for (int i = 0; i < self->opened; i++) {
        const operand *array = &self->operands[i];
        if (array->device && array->device != self->device) {
            PyErr_Format(PyExc_ValueError,
                         "%s is on %s, but the call runs on %s; move it with portile.to_device",
                         array->name, info_of(array->device).name, info_of(self->device).name);
            return false;
        }
    }
    return true;
}

static portile_status run_on_copies(const call *self, portile_device *device, portile_tensor *views)
{
    const int count = self->kind->input_count;
    const operand *out = &self->operands[count];
    if (!out->device) {
        ptl_enter(self->kind->function);
        PTL_TRY(check_host_output(out, self->operands, count, self->kind->may_run_in_place));
    }
    for (int i = 0; i < count; i++) {
        if (!self->operands[i].device)
            PTL_TRY(stage_input(device, &self->operands[i], &views[i]));
    }
    if (out->device)
        return self->kind->run(self, device, views);

    if (self->reads_output)
        PTL_TRY(stage_packed(device, out, &views[count]));
    else
        PTL_TRY(portile_tensor_create(device, out->view.dtype, out->view.rank, out->view.shape,
                                      NULL, &views[count]));
    PTL_TRY(self->kind->run(self, device, views));
    return stage_back(&views[count], out);
}

static portile_status run_on(const call *self, portile_device *device)
{
    portile_tensor views[MAX_INPUTS + 1];
    bool needs_copies = false;
    for (int i = 0; i < self->opened; i++) {
        views[i] = self->operands[i].view;
        needs_copies |= portile_buffer_device(views[i].buffer) != device;
    }
    if (!needs_copies)
        return self->kind->run(self, device, views);

    const portile_status status = run_on_copies(self, device, views);
    for (int i = 0; i < self->opened; i++) {
        if (views[i].buffer != self->operands[i].view.buffer)
            portile_buffer_release(views[i].buffer);
    }
    return status;
}

static PyObject *make_result(call *self)
{
    if (self->reads_output) {
        PyErr_SetString(PyExc_ValueError, "beta is not 0, so pass the array that it scales as out");
        return NULL;
    }
    portile_tensor outline = {.dtype = self->result_dtype ? self->result_dtype
                                                          : self->operands[0].view.dtype};
    if (!self->kind->shape_result(self, &outline))
        return NULL;
    PyObject *result = result_new(self->operands, self->opened, self->device, &outline);
    if (result && !open_next(self, result))
        Py_CLEAR(result);
    return result;
}

static PyObject *open_and_run(call *self, PyObject *const *arguments)
{
    const int count = self->kind->input_count;
    const bool has_out = arguments[count] != Py_None;
    for (int i = 0; i < count + has_out; i++) {
        if (!open_next(self, arguments[i]))
            return NULL;
    }
    if (!check_dtypes(self) || !choose_device(self, arguments[count + 1]) ||
        (self->kind->prepare && !self->kind->prepare(self)))
        return NULL;
    PyObject *result = has_out ? Py_NewRef(arguments[count]) : make_result(self);
    if (!result)
        return NULL;

    portile_device *device = device_of(self->device);
    portile_status status;
    WITHOUT_GIL(status = run_on(self, device));
    if (!succeeded(status) || (has_out && !operand_commit(&self->operands[count])))
        Py_CLEAR(result);
    return result;
}

PyObject *call_run(call *self, PyObject *const *arguments)
{
    PyObject *result = open_and_run(self, arguments);
    for (int i = 0; i < self->opened; i++)
        operand_close(&self->operands[i]);
    Py_XDECREF(self->device);
    return result;
}
