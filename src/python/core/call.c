#include "call.h"

#include "devices.h"
#include "events.h"
#include "hooks.h"
#include "result.h"
#include "src/check/overlap.h"
#include "staging.h"
#include "tensor.h"
#include "torch_threads.h"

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

int count_tensors(const operation *kind)
{
    int count = 0;
    while (kind->tensors[count].name)
        count++;
    return count;
}

static bool has_role(const call *self, int index, unsigned role)
{
    return self->kind->tensors[index].role & role;
}

static bool open_operand(call *self, int index, PyObject *given)
{
    return operand_open(&self->operands[index], given, self->kind->tensors[index].name,
                        self->kind->tensors[index].role);
}

/* The library checks these too, but its status doesn't tell a TypeError from a ValueError. */
static bool check_dtypes(const call *self)
{
    const operand *first = &self->operands[0];
    for (int i = 1; i < self->count; i++) {
        const operand *other = &self->operands[i];
        const int32_t dtype = other->view.dtype;
        if (other->given && has_role(self, i, SAME_TYPE) && dtype != first->view.dtype) {
            PyErr_Format(PyExc_TypeError,
                         "%s is %s and %s is %s; convert one to the other's type, with "
                         ".astype() or PyTorch's .to()",
                         first->name, ptl_dtypes[first->view.dtype].python_name, other->name,
                         ptl_dtypes[dtype].python_name);
            return false;
        }
        if (other->is_output && !has_role(self, i, PTL_OPTIONAL) && self->result_dtype &&
            dtype != self->result_dtype) {
            PyErr_Format(PyExc_TypeError,
                         "out is %s, but the result is %s; pass an out of that type",
                         ptl_dtypes[dtype].python_name, ptl_dtypes[self->result_dtype].python_name);
            return false;
        }
    }
    return true;
}

bool require_dtype(const operand *array, portile_dtype dtype)
{
    if (!array->given || array->view.dtype == dtype)
        return true;
    PyErr_Format(PyExc_TypeError, "%s is %s, but it must be %s", array->name,
                 ptl_dtypes[array->view.dtype].python_name, ptl_dtypes[dtype].python_name);
    return false;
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
    for (int i = 0; i < self->count && wanted == Py_None && !self->device; i++)
        self->device = Py_XNewRef(self->operands[i].device);
    if (!self->device)
        self->device = find_device(wanted);
    if (!self->device)
        return false;
    for (int i = 0; i < self->count; i++) {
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
    if (self->reads_output || array->role & PTL_READ)
        return stage_packed(device, array, view);
    return portile_tensor_create(device, array->view.dtype, array->view.rank, array->view.shape,
                                 NULL, view);
}

/* The library will see only copies of the host arrays, so their overlap is checked here. */
static portile_status check_host_arrays(const call *self)
{
    ptl_view views[MAX_TENSORS];
    int count = 0;
    for (int i = 0; i < self->count; i++) {
        const operand *array = &self->operands[i];
        if (!operand_is_on_host(array))
            continue;
        PTL_TRY(ptl_check_view(array->name, &array->view, &views[count]));
        views[count++].role = array->role;
    }
    return ptl_check_access(views, count);
}

static portile_status run_on_copies(const call *self, portile_device *device, portile_tensor *views)
{
    const operand *operands = self->operands;
    ptl_enter(self->kind->function);
    PTL_TRY(check_host_arrays(self));
    for (int i = 0; i < self->count; i++) {
        if (operand_is_on_host(&operands[i]))
            PTL_TRY(stage(self, device, &operands[i], &views[i]));
    }
    PTL_TRY(self->kind->run(self, device, views));
    for (int i = 0; i < self->count; i++) {
        if (operands[i].is_output && operand_is_on_host(&operands[i]))
            PTL_TRY(stage_back(&views[i], &operands[i]));
    }
    return PORTILE_OK;
}

static portile_status allocate_new_tensors(call *self, portile_device *device)
{
    for (int i = self->input_count; i < self->count; i++) {
        operand *output = &self->operands[i];
        if (!output->is_new || !output->device)
            continue;
        portile_tensor *view = &((tensor_object *)output->given)->view;
        PTL_TRY(portile_tensor_create(device, output->view.dtype, output->view.rank,
                                      output->view.shape, NULL, view));
        output->view = *view;
    }
    return PORTILE_OK;
}

static portile_status run_on(call *self, portile_device *device)
{
    PTL_TRY(allocate_new_tensors(self, device));
    const int count = self->count;
    portile_tensor views[MAX_TENSORS];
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
    if (has_role(self, index, PTL_READ))
        return false;
    return has_role(self, index, PTL_OPTIONAL) ? PyTuple_Check(given) || given == Py_True
                                               : given == Py_None;
}

static bool is_left_out(const call *self, int index, PyObject *given)
{
    return given == Py_None && has_role(self, index, PTL_OPTIONAL);
}

static bool read_outline(PyObject *given, portile_tensor *outline)
{
    PyObject *shape = NULL;
    return PyArg_ParseTuple(given, "Oi", &shape, &outline->dtype) &&
           read_lengths(shape, &outline->rank, outline->shape);
}

static void shape_lse(const portile_tensor *out, portile_tensor *lse)
{
    lse->dtype = PORTILE_F32;
    lse->rank = Py_MAX(out->rank - 1, 0);
    memcpy(lse->shape, out->shape, sizeof lse->shape);
}

static bool make_output(call *self, int index, PyObject *given)
{
    const operation *kind = self->kind;
    if (self->reads_output) {
        PyErr_Format(PyExc_ValueError, "beta is not 0, so pass the array that it scales as %s",
                     kind->tensors[index].name);
        return false;
    }
    portile_tensor outline = {.dtype = self->result_dtype ? self->result_dtype
                                                          : self->operands[0].view.dtype};
    if (given == Py_True)
        shape_lse(&self->operands[index - 1].view, &outline);
    else if (!(given == Py_None ? kind->shape_result(self, &outline)
                                : read_outline(given, &outline)))
        return false;
    PyObject *made = result_new(self->operands, self->input_count, self->device, &outline);
    const bool is_open = made && open_operand(self, index, made);
    self->operands[index].is_new = made != NULL;
    return is_open;
}

static bool open_and_run(call *self, PyObject *const *arguments)
{
    const int count = self->count;
    for (int i = 0; i < count; i++) {
        if (!is_to_be_made(self, i, arguments[i]) && !is_left_out(self, i, arguments[i]) &&
            !open_operand(self, i, arguments[i]))
            return false;
    }
    if (!check_dtypes(self) || !choose_device(self, arguments[count]) ||
        (self->kind->prepare && !self->kind->prepare(self)))
        return false;
    for (int i = self->input_count; i < count; i++) {
        if (is_to_be_made(self, i, arguments[i]) && !make_output(self, i, arguments[i]))
            return false;
    }

    if (!await_events(self->operands, count) || !borrow_torch_threads())
        return false;
    portile_device *device = device_of(self->device);
    portile_status status;
    WITHOUT_GIL(status = run_on(self, device));
    bool is_done = succeeded(status) && record_events(self->operands, count);
    for (int i = self->input_count; is_done && i < count; i++) {
        if (self->operands[i].given && !self->operands[i].is_new)
            is_done = operand_commit(&self->operands[i]);
    }
    return is_done;
}

static PyObject *gather_outputs(const call *self)
{
    const operand *outputs = &self->operands[self->input_count];
    const int count = self->count - self->input_count;
    if (count == 1)
        return Py_NewRef(outputs[0].given);
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++)
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(outputs[i].given ? outputs[i].given : Py_None));
    return tuple;
}

PyObject *call_run(call *self, PyObject *const *arguments)
{
    operand operands[MAX_TENSORS];
    self->count = count_tensors(self->kind);
    self->operands = memset(operands, 0, sizeof *operands * self->count);
    self->input_count = 0;
    while (!has_role(self, self->input_count, PTL_WRITTEN))
        self->input_count++;

    PyObject *result = open_and_run(self, arguments) ? gather_outputs(self) : NULL;
    for (int i = 0; i < self->count; i++) {
        operand_close(&operands[i]);
        if (operands[i].is_new)
            Py_DECREF(operands[i].given);
    }
    self->operands = NULL;
    Py_XDECREF(self->layout_capsule);
    Py_XDECREF(self->device);
    return result;
}
