#include "call.h"

#include "devices.h"
#include "events.h"
#include "hooks.h"
#include "result.h"
#include "src/core/report.h"
#include "staging.h"
#include "tensor.h"

bool expect_arguments(Py_ssize_t count, Py_ssize_t expected)
{
    if (count != expected)
        PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", expected, count);
    return count == expected;
}

const portile_tensor *if_present(const portile_tensor *view)
{
    return view->buffer ? view : NULL;
}

bool shape_like_input(const call *self, portile_tensor *result)
{
    result->rank = self->operands[0].view.rank;
    memcpy(result->shape, self->operands[0].view.shape, sizeof result->shape);
    return true;
}

static int count_operands(const call *self)
{
    return self->kind->input_count + self->kind->output_count;
}

static bool open_operand(call *self, int index, PyObject *given)
{
    return operand_open(&self->operands[index], given, self->kind->names[index],
                        index >= self->kind->input_count);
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
    for (int i = 1; i < count_operands(self); i++) {
        const operand *other = &self->operands[i];
        const int32_t dtype = other->view.dtype;
        const bool must_match =
            other->is_output ? self->kind->keeps_dtype : !self->kind->mixes_dtypes;
        if (other->given && must_match && dtype != first->view.dtype) {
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

static void refuse_other_device(const operand *array, PyObject *device)
{
    /* A lost device has the same name as the one that took its place. */
    if (!require_not_lost(array->device) || !require_not_lost(device))
        return;
    PyObject *own = PyObject_CallOneArg(hooks.describe_device, array->device);
    PyObject *chosen = own ? PyObject_CallOneArg(hooks.describe_device, device) : NULL;
    if (chosen)
        PyErr_Format(PyExc_ValueError,
                     "%s is on %S, but the call runs on %S; move it with portile.to_device",
                     array->name, own, chosen);
    Py_XDECREF(own);
    Py_XDECREF(chosen);
}

static bool choose_device(call *self, PyObject *wanted)
{
    for (int i = 0; i < count_operands(self) && wanted == Py_None && !self->device; i++)
        self->device = Py_XNewRef(self->operands[i].device);
    if (!self->device)
        self->device = find_device(wanted);
    if (!self->device)
        return false;
    for (int i = 0; i < count_operands(self); i++) {
        const operand *array = &self->operands[i];
        if (array->device && array->device != self->device) {
            refuse_other_device(array, self->device);
            return false;
        }
    }
    return true;
}

static portile_status stage(const call *self, portile_device *device, const operand *array,
                            portile_tensor *view)
{
    if (!array->is_output)
        return stage_input(device, array, view);
    if (self->reads_output)
        return stage_packed(device, array, view);
    return portile_tensor_create(device, array->view.dtype, array->view.rank, array->view.shape,
                                 NULL, view);
}

static portile_status run_on_copies(const call *self, portile_device *device, portile_tensor *views)
{
    const operand *operands = self->operands;
    const int first_output = self->kind->input_count;
    ptl_enter(self->kind->function);
    for (int i = first_output; i < count_operands(self); i++) {
        const int in_place = i == first_output ? self->kind->in_place_inputs : 0;
        if (operand_is_on_host(&operands[i]))
            PTL_TRY(check_host_output(&operands[i], operands, i, in_place));
    }
    for (int i = 0; i < count_operands(self); i++) {
        if (operand_is_on_host(&operands[i]))
            PTL_TRY(stage(self, device, &operands[i], &views[i]));
    }
    PTL_TRY(self->kind->run(self, device, views));
    for (int i = first_output; i < count_operands(self); i++) {
        if (operand_is_on_host(&operands[i]))
            PTL_TRY(stage_back(&views[i], &operands[i]));
    }
    return PORTILE_OK;
}

static portile_status allocate_new_tensors(call *self, portile_device *device)
{
    for (int i = 0; i < self->kind->output_count; i++) {
        operand *output = &self->operands[self->kind->input_count + i];
        if (!self->made[i] || !output->device)
            continue;
        portile_tensor *view = &((tensor_object *)self->made[i])->view;
        PTL_TRY(portile_tensor_create(device, output->view.dtype, output->view.rank,
                                      output->view.shape, NULL, view));
        output->view = *view;
    }
    return PORTILE_OK;
}

static portile_status run_on(call *self, portile_device *device)
{
    PTL_TRY(allocate_new_tensors(self, device));
    const int count = count_operands(self);
    portile_tensor views[MAX_OPERANDS];
    bool needs_copies = false;
    for (int i = 0; i < count; i++) {
        views[i] = self->operands[i].view;
        needs_copies |= views[i].buffer && portile_buffer_device(views[i].buffer) != device;
    }
    if (!needs_copies)
        return self->kind->run(self, device, views);

    const portile_status status = run_on_copies(self, device, views);
    for (int i = 0; i < count; i++) {
        if (views[i].buffer != self->operands[i].view.buffer)
            portile_buffer_release(views[i].buffer);
    }
    return status;
}

static bool is_to_be_made(const call *self, int index, PyObject *given)
{
    return index >= self->kind->input_count &&
           (self->kind->shape_result ? given == Py_None : PyTuple_Check(given));
}

static bool is_left_out(const call *self, int index, PyObject *given)
{
    const int last_input = self->kind->input_count - 1;
    return given == Py_None && index >= last_input &&
           (index > last_input || self->kind->last_input_is_optional);
}

static bool read_outline(PyObject *given, portile_tensor *outline)
{
    PyObject *shape = NULL;
    return PyArg_ParseTuple(given, "Oi", &shape, &outline->dtype) &&
           read_lengths(shape, &outline->rank, outline->shape);
}

static bool make_output(call *self, int index, PyObject *given)
{
    const operation *kind = self->kind;
    if (self->reads_output) {
        PyErr_Format(PyExc_ValueError, "beta is not 0, so pass the array that it scales as %s",
                     kind->names[index]);
        return false;
    }
    portile_tensor outline = {.dtype = self->result_dtype ? self->result_dtype
                                                          : self->operands[0].view.dtype};
    if (!(kind->shape_result ? kind->shape_result(self, &outline) : read_outline(given, &outline)))
        return false;
    PyObject *made = result_new(self->operands, kind->input_count, self->device, &outline);
    self->made[index - kind->input_count] = made;
    return made && open_operand(self, index, made);
}

static bool open_and_run(call *self, PyObject *const *arguments)
{
    const int count = count_operands(self);
    for (int i = 0; i < count; i++) {
        if (!is_to_be_made(self, i, arguments[i]) && !is_left_out(self, i, arguments[i]) &&
            !open_operand(self, i, arguments[i]))
            return false;
    }
    if (!check_dtypes(self) || !choose_device(self, arguments[count]) ||
        (self->kind->prepare && !self->kind->prepare(self)))
        return false;
    for (int i = self->kind->input_count; i < count; i++) {
        if (is_to_be_made(self, i, arguments[i]) && !make_output(self, i, arguments[i]))
            return false;
    }

    if (!await_events(self->operands, count))
        return false;
    portile_device *device = device_of(self->device);
    portile_status status;
    WITHOUT_GIL(status = run_on(self, device));
    bool is_done = succeeded(status) && record_events(self->operands, count);
    for (int i = self->kind->input_count; is_done && i < count; i++) {
        if (self->operands[i].given == arguments[i])
            is_done = operand_commit(&self->operands[i]);
    }
    return is_done;
}

static PyObject *gather_outputs(const call *self)
{
    const operand *outputs = &self->operands[self->kind->input_count];
    if (self->kind->output_count == 1)
        return Py_NewRef(outputs[0].given);
    return PyTuple_Pack(2, outputs[0].given ? outputs[0].given : Py_None,
                        outputs[1].given ? outputs[1].given : Py_None);
}

PyObject *call_run(call *self, PyObject *const *arguments)
{
    PyObject *result = open_and_run(self, arguments) ? gather_outputs(self) : NULL;
    for (int i = 0; i < count_operands(self); i++)
        operand_close(&self->operands[i]);
    for (int i = 0; i < MAX_OUTPUTS; i++)
        Py_XDECREF(self->made[i]);
    Py_XDECREF(self->layout_capsule);
    Py_XDECREF(self->device);
    return result;
}
