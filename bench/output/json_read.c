/* Reads stored results with Jansson, which is loaded only when it is needed. */
#include "bench/cli.h"
#include "bench/dynamic.h"
#include "output.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_FILE = 64 << 20 };

/* The public part of jansson.h, fixed for as long as the library is libjansson.so.4. */
typedef enum json_kind {
    JSON_OBJECT,
    JSON_ARRAY,
    JSON_STRING,
    JSON_INTEGER,
    JSON_REAL,
    JSON_TRUE,
    JSON_FALSE,
    JSON_NULL
} json_kind;

typedef struct json {
    json_kind kind;
} json;

typedef struct json_error {
    int line, column, position;
    char source[80];
    char text[160];
} json_error;

static struct {
    json *(*load)(const char *text, size_t length, size_t flags, json_error *error);
    void (*destroy)(json *value);
    json *(*field)(const json *object, const char *key);
    size_t (*length)(const json *array);
    json *(*item)(const json *array, size_t index);
    const char *(*text)(const json *string);
    double (*number)(const json *number);
} jansson;

static bool load_jansson(void)
{
    void *library = dynamic_open("libjansson.so.4");
    return dynamic_bind(library, "json_loadb", &jansson.load) &&
           dynamic_bind(library, "json_delete", &jansson.destroy) &&
           dynamic_bind(library, "json_object_get", &jansson.field) &&
           dynamic_bind(library, "json_array_size", &jansson.length) &&
           dynamic_bind(library, "json_array_get", &jansson.item) &&
           dynamic_bind(library, "json_string_value", &jansson.text) &&
           dynamic_bind(library, "json_number_value", &jansson.number);
}

/* An object being read. Only the file's first fault is reported. */
typedef struct reader {
    const char *path;
    const json *object;
    char place[48];
    bool failed;
} reader;

static bool is_kind(const json *value, json_kind kind)
{
    return value && value->kind == kind;
}

static void reject(reader *from, const char *key, const char *expected)
{
    if (!from->failed)
        complain("%s: %s needs \"%s\" to be %s", from->path, from->place, key, expected);
    from->failed = true;
}

static const json *get_container(reader *from, const char *key, json_kind kind)
{
    const json *value = jansson.field(from->object, key);
    if (!is_kind(value, kind))
        reject(from, key, kind == JSON_ARRAY ? "a list" : "an object");
    return value;
}

/* A NULL `fallback` makes the field required. */
#define GET_TEXT(from, key, array, fallback) get_text(from, key, array, sizeof(array), fallback)
static void get_text(reader *from, const char *key, char *text, size_t size, const char *fallback)
{
    const json *value = jansson.field(from->object, key);
    if (is_kind(value, JSON_STRING))
        format_text(text, size, "%s", jansson.text(value));
    else if (fallback && (!value || value->kind == JSON_NULL))
        format_text(text, size, "%s", fallback);
    else
        reject(from, key, "a string");
    /* Text from a file must not steer the terminal. */
    for (char *at = text; *at; at++)
        if ((unsigned char)*at < 0x20 || *at == 0x7f)
            *at = '?';
}

/* NaN if absent or null. */
static double get_number(reader *from, const char *key)
{
    const json *value = jansson.field(from->object, key);
    if ((is_kind(value, JSON_INTEGER) || is_kind(value, JSON_REAL)) && jansson.number(value) >= 0)
        return jansson.number(value);
    if (value && value->kind != JSON_NULL)
        reject(from, key, "a number that isn't negative, or null");
    return NAN;
}

static outcome get_status(reader *from)
{
    char name[32] = "";
    GET_TEXT(from, "status", name, NULL);
    return outcome_from_name(name);
}

static void read_device(reader *from, results *all)
{
    device_record *device = results_add_device(all);
    GET_TEXT(from, "name", device->name, NULL);
    GET_TEXT(from, "kind", device->kind, NULL);
    GET_TEXT(from, "description", device->description, NULL);
    GET_TEXT(from, "driver", device->driver, "");
    GET_TEXT(from, "units", device->units, "");
    device->compute_units = get_number(from, "compute_units");
    device->memory_bytes = get_number(from, "memory_bytes");
}

static void read_peer(reader *from, results *all)
{
    peer_record *peer = results_add_peer(all);
    GET_TEXT(from, "name", peer->name, NULL);
    GET_TEXT(from, "device", peer->device, NULL);
    GET_TEXT(from, "version", peer->version, "");
    GET_TEXT(from, "note", peer->note, "");
    peer->status = get_status(from);
}

static void read_row(reader *from, results *all)
{
    result *row = results_add_row(all);
    GET_TEXT(from, "workload", row->workload, NULL);
    GET_TEXT(from, "size", row->size, "full");
    GET_TEXT(from, "device", row->device, NULL);
    GET_TEXT(from, "implementation", row->implementation, NULL);
    GET_TEXT(from, "operation", row->operation, NULL);
    GET_TEXT(from, "shape", row->shape, NULL);
    GET_TEXT(from, "dtype", row->dtype, NULL);
    GET_TEXT(from, "precision", row->precision, NULL);
    GET_TEXT(from, "kernel", row->kernel, "");
    GET_TEXT(from, "note", row->note, "");
    row->same_work = !is_kind(jansson.field(from->object, "same_work"), JSON_FALSE);
    row->status = get_status(from);
    row->ms = get_number(from, "ms");
    row->ms_min = get_number(from, "ms_min");
    row->ms_max = get_number(from, "ms_max");
    row->flops = get_number(from, "flops");
    row->bytes = get_number(from, "bytes");
    row->rel_error = get_number(from, "rel_error");
    if (row->status == OUTCOME_OK && !(row->ms > 0))
        reject(from, "ms", "a positive number");
}

static void read_list(reader *from, const char *key, void (*read_item)(reader *, results *),
                      results *all)
{
    const json *list = get_container(from, key, JSON_ARRAY);
    for (size_t i = 0; !from->failed && i < jansson.length(list); i++) {
        reader item = {.path = from->path, .object = jansson.item(list, i)};
        SET_TEXT(item.place, "%s[%zu]", key, i);
        read_item(&item, all);
        from->failed = item.failed;
    }
}

static bool read_document(const char *path, const json *root, results *all)
{
    const json *schema = jansson.field(root, "schema");
    if (!is_kind(schema, JSON_INTEGER)) {
        complain("%s has no \"schema\" number, so it isn't from 'portile bench --json'", path);
        return false;
    }
    if (jansson.number(schema) != RESULTS_SCHEMA) {
        complain("%s has schema %.0f, and this release reads only schema %d", path,
                 jansson.number(schema), RESULTS_SCHEMA);
        return false;
    }
    reader file = {.path = path, .object = root, .place = "the file"};
    reader host = {.path = path,
                   .object = get_container(&file, "machine", JSON_OBJECT),
                   .place = "\"machine\""};
    read_list(&file, "results", read_row, all);
    host.failed = file.failed;
    GET_TEXT(&host, "cpu", all->host.cpu, "");
    GET_TEXT(&host, "os", all->host.os, "");
    GET_TEXT(&host, "portile_version", all->host.portile_version, "unknown");
    GET_TEXT(&host, "date", all->host.date, "an unknown date");
    read_list(&host, "devices", read_device, all);
    if (jansson.field(host.object, "peers"))
        read_list(&host, "peers", read_peer, all);
    return !host.failed;
}

/* Into a buffer of LARGEST_FILE bytes, as a pipe can't tell its size beforehand. */
static bool read_file(const char *path, char *text, size_t *length)
{
    FILE *file = fopen(path, "rb");
    if (!file) {
        complain("can't read %s: %s", path, strerror(errno));
        return false;
    }
    *length = fread(text, 1, LARGEST_FILE, file);
    const bool failed = ferror(file);
    if (failed)
        complain("can't read %s: %s", path, strerror(errno));
    else if (*length == LARGEST_FILE)
        complain("%s is too large to be a result file", path);
    fclose(file);
    return !failed && *length < LARGEST_FILE;
}

static json *parse(const char *path, const char *text, size_t length)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (length == 0) {
        complain("%s is empty", path);
        return NULL;
    }
    if (strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0) {
        complain("%s is in UTF-16; save it as UTF-8", path);
        return NULL;
    }
    const size_t mark = strncmp(text, byte_order_mark, 3) == 0 ? 3 : 0;
    json_error error;
    json *root = jansson.load(text + mark, length - mark, 0, &error);
    if (!root)
        complain("%s isn't valid JSON: line %d, column %d: %s", path, error.line, error.column,
                 error.text);
    return root;
}

bool read_json(const char *path, results *all)
{
    if (!load_jansson()) {
        complain("reading %s needs Jansson (libjansson.so.4); install libjansson4 on Debian or "
                 "Ubuntu, or jansson elsewhere",
                 path);
        return false;
    }
    char *text = must_allocate(LARGEST_FILE, 1);
    size_t length;
    json *root = read_file(path, text, &length) ? parse(path, text, length) : NULL;
    free(text);
    if (!root)
        return false;
    const bool understood = read_document(path, root, all);
    jansson.destroy(root);
    return understood;
}
