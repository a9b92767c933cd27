/* Later releases must keep reading this format: add fields, but never change or remove one. */
#include "output.h"
#include "text.h"

#include <math.h>

/* An object being written, with one field after another. */
typedef struct object {
    FILE *stream;
    const char *separator; /* before the next field */
    const char *later_separator;
} object;

static object begin_line(FILE *stream, size_t index, const char *indent)
{
    fprintf(stream, "%s\n%s{", index > 0 ? "," : "", indent);
    return (object){stream, "", ", "};
}

static void put_key(object *into, const char *key)
{
    fprintf(into->stream, "%s\"%s\": ", into->separator, key);
    into->separator = into->later_separator;
}

/* Drivers name themselves in any encoding, and a long note may be cut inside a character. */
static void put_text(object *into, const char *key, const char *text)
{
    put_key(into, key);
    fputc('"', into->stream);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        const int length = text_character_length((const char *)at);
        if (length > 0)
            fwrite(at, 1, (size_t)length, into->stream);
        else if (*at >= 0x80)
            fputs("\\ufffd", into->stream);
        else if (*at < 0x20)
            fprintf(into->stream, "\\u%04x", *at);
        else
            fprintf(into->stream, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
        at += length > 0 ? length : 1;
    }
    fputc('"', into->stream);
}

static void put_number(object *into, const char *key, double value, int digits)
{
    put_key(into, key);
    if (isfinite(value))
        fprintf(into->stream, "%.*g", digits, value);
    else
        fputs("null", into->stream);
}

static void put_count(object *into, const char *key, double value)
{
    put_number(into, key, value, 17);
}

static void put_flag(object *into, const char *key, bool value)
{
    put_key(into, key);
    fputs(value ? "true" : "false", into->stream);
}

static void put_device(object line, const device_record *device)
{
    put_text(&line, "name", device->name);
    put_text(&line, "kind", device->kind);
    put_text(&line, "description", device->description);
    put_text(&line, "driver", device->driver);
    put_text(&line, "units", device->units);
    put_count(&line, "compute_units", device->compute_units);
    put_count(&line, "memory_bytes", device->memory_bytes);
    fputc('}', line.stream);
}

static void put_peer(object line, const peer_record *peer)
{
    put_text(&line, "name", peer->name);
    put_text(&line, "device", peer->device);
    put_text(&line, "status", outcome_name(peer->status));
    put_text(&line, "version", peer->version);
    put_text(&line, "note", peer->note);
    fputc('}', line.stream);
}

static void put_row(object line, const result *row)
{
    put_text(&line, "workload", row->workload);
    put_text(&line, "size", row->size);
    put_text(&line, "device", row->device);
    put_text(&line, "implementation", row->implementation);
    put_text(&line, "operation", row->operation);
    put_text(&line, "shape", row->shape);
    put_text(&line, "dtype", row->dtype);
    put_text(&line, "precision", row->precision);
    put_flag(&line, "same_work", row->same_work);
    put_text(&line, "kernel", row->kernel);
    put_text(&line, "status", outcome_name(row->status));
    put_number(&line, "ms", row->ms, 6);
    put_number(&line, "ms_min", row->ms_min, 6);
    put_number(&line, "ms_max", row->ms_max, 6);
    put_count(&line, "rounds", row->rounds);
    put_count(&line, "calls_per_round", row->calls);
    put_count(&line, "flops", row->flops);
    put_count(&line, "bytes", row->bytes);
    put_number(&line, "rel_error", row->rel_error, 3);
    put_text(&line, "note", row->note);
    fputc('}', line.stream);
}

void write_json(FILE *stream, const results *all)
{
    fprintf(stream, "{\n  \"schema\": %d,\n  \"machine\": {", RESULTS_SCHEMA);
    object host = {stream, "\n    ", ",\n    "};
    put_text(&host, "cpu", all->host.cpu);
    put_count(&host, "cpu_count", all->host.cpu_count);
    put_text(&host, "os", all->host.os);
    put_text(&host, "portile_version", all->host.portile_version);
    put_text(&host, "date", all->host.date);
    fputs(",\n    \"devices\": [", stream);
    for (size_t i = 0; i < all->device_count; i++)
        put_device(begin_line(stream, i, "      "), &all->devices[i]);
    fputs("\n    ],\n    \"peers\": [", stream);
    for (size_t i = 0; i < all->peer_count; i++)
        put_peer(begin_line(stream, i, "      "), &all->peers[i]);
    fputs("\n    ]\n  },\n  \"results\": [", stream);
    for (size_t i = 0; i < all->row_count; i++)
        put_row(begin_line(stream, i, "    "), &all->rows[i]);
    fputs("\n  ]\n}\n", stream);
}

/* ---- The list of workloads ---- */

static void put_tensor(object line, const char *name, const portile_tensor *view)
{
    put_text(&line, "name", name);
    put_text(&line, "dtype", portile_dtype_name(view->dtype));
    put_flag(&line, "transposed", view->strides[view->rank - 1] != 1);
    put_key(&line, "shape");
    for (int axis = 0; axis < view->rank; axis++)
        fprintf(line.stream, "%s%lld", axis > 0 ? ", " : "[", (long long)view->shape[axis]);
    fputs("]}", line.stream);
}

static void put_tables(object *line, const work *task, const op_call *call)
{
    for (int i = 0; i < OP_MAX_TENSORS; i++) {
        const portile_dtype dtype = call->tensors[i].dtype;
        if (!call->is_given[i] || (dtype != PORTILE_I32 && dtype != PORTILE_BOOL))
            continue;
        put_key(line, call->op->tensors[i].name);
        for (int64_t index = 0; index < op_elements(&call->tensors[i]); index++)
            fprintf(line->stream, "%c%lld", index > 0 ? ',' : '[',
                    (long long)task->op->entry(task, i, index));
        fputc(']', line->stream);
    }
}

/* For a peer that takes the layout: a digit for each block, in row-major order. */
static void put_layout(object *line, const op_pattern *blocks)
{
    put_count(line, "block", blocks->block);
    put_key(line, "layout");
    fputc('"', line->stream);
    for (int64_t i = 0; i < blocks->heads * blocks->rows * blocks->cols; i++)
        fputc(blocks->number[i] == OP_ABSENT ? '0' : '1', line->stream);
    fputc('"', line->stream);
}

static void put_work(object *line, const work *task)
{
    op_pattern blocks = work_pattern(task);
    const op_call call = work_call(task, &blocks);
    char shape[128];
    work_describe(task, &blocks, shape, sizeof shape);
    put_text(line, "operation", task->op->name);
    put_text(line, "shape", shape);
    put_text(line, "dtype", portile_dtype_name(task->dtype));
    put_count(line, "flops", call.op->flops(&call));
    put_count(line, "bytes", call_bytes(&call));
    put_number(line, "alpha", task->alpha, 9);
    put_flag(line, "is_causal", task->is_causal);
    put_key(line, "tensors");
    fputc('[', line->stream);
    for (size_t i = 0, count = 0; i < OP_MAX_TENSORS; i++)
        if (call.is_given[i])
            put_tensor(begin_line(line->stream, count++, "    "), call.op->tensors[i].name,
                       &call.tensors[i]);
    fputc(']', line->stream);
    put_tables(line, task, &call);
    if (work_is_sparse(task) && !task->op->dense)
        put_layout(line, &blocks);
    op_pattern_free(&blocks);
}

void write_json_list(FILE *stream, const case_list *list)
{
    fputs("{\"workloads\": [", stream);
    for (size_t i = 0; i < list->count; i++) {
        const bench_case *one = &list->cases[i];
        object line = begin_line(stream, i, "  ");
        put_text(&line, "workload", one->workload);
        put_text(&line, "size", one->is_small ? "small" : "full");
        put_work(&line, &one->task);
        if (one->task.op->dense) {
            const work dense = work_as_dense(&one->task, one->task.op->dense);
            put_key(&line, "dense");
            object inner = begin_line(stream, 0, "   ");
            put_work(&inner, &dense);
            fputc('}', stream);
        }
        fputc('}', stream);
    }
    fputs("\n]}\n", stream);
}
