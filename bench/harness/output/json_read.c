/* Reads stored results with Jansson. A build without it has json_missing.c in place of this. */
#include "bench/cli/cli.h"
#include "json_load.h"
#include "output.h"
#include "text.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A machine has at most 65 devices. */
enum { MOST_PEERS = 1000, MOST_DEVICES = 100 };

/* An object being read. Only the file's first fault is reported. */
typedef struct reader {
    const char *path;
    json_t *object;
    char place[48];
    bool failed;
    const char *known[32]; /* the keys asked for so far */
    size_t known_count;
} reader;

static json_t *get(reader *from, const char *key)
{
    if (from->known_count < COUNT_OF(from->known))
        from->known[from->known_count++] = key;
    return json_object_get(from->object, key);
}

static void reject(reader *from, const char *key, const char *expected)
{
    if (!from->failed)
        complain("%s: %s needs \"%s\" to be %s", from->path, from->place, key, expected);
    from->failed = true;
}

static json_t *get_container(reader *from, const char *key, json_type kind)
{
    json_t *value = get(from, key);
    if (!value || json_typeof(value) != kind)
        reject(from, key, kind == JSON_ARRAY ? "a list" : "an object");
    return value;
}

/* A NULL `fallback` makes the field required. */
#define GET_TEXT(from, key, array, fallback) get_text(from, key, array, sizeof(array), fallback)
static void get_text(reader *from, const char *key, char *text, size_t size, const char *fallback)
{
    json_t *value = get(from, key);
    if (json_is_string(value))
        text_copy_printable(text, size, json_string_value(value));
    else if (fallback && (!value || json_is_null(value)))
        format_text(text, size, "%s", fallback);
    else
        reject(from, key, "a string");
}

/* NaN if absent or null. */
static double get_number(reader *from, const char *key)
{
    json_t *value = get(from, key);
    if (json_is_real(value) && json_number_value(value) >= 0)
        return json_number_value(value);
    if (value && !json_is_null(value))
        reject(from, key, "a number that isn't negative, or null");
    return NAN;
}

static int get_count(reader *from, const char *key)
{
    const double count = get_number(from, key);
    return count <= INT_MAX ? (int)count : 0;
}

static bool get_flag(reader *from, const char *key, bool fallback)
{
    json_t *value = get(from, key);
    if (value && !json_is_boolean(value))
        reject(from, key, "true or false");
    return value ? json_is_true(value) : fallback;
}

static bool is_known(const reader *from, const char *key)
{
    for (size_t i = 0; i < from->known_count; i++)
        if (strcmp(from->known[i], key) == 0)
            return true;
    return false;
}

/* Call it last: it lists what nothing has asked for. */
static void get_other_fields(const reader *from, char text[NOTE_SIZE])
{
    char list[2 * NOTE_SIZE] = "";
    const char *key;
    json_t *field;
    json_object_foreach (from->object, key, field) {
        if (is_known(from, key))
            continue;
        char *value = json_dumps(field, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
        const size_t used = strlen(list);
        format_text(list + used, sizeof list - used, "%s%s=%s", used > 0 ? ", " : "", key,
                    value ? value : "?");
        free(value);
    }
    text_copy_printable(text, NOTE_SIZE, list);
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
    get_other_fields(from, device->other_fields);
}

static void read_peer(reader *from, results *all)
{
    peer_record *peer = results_add_peer(all);
    GET_TEXT(from, "name", peer->name, NULL);
    GET_TEXT(from, "device", peer->device, NULL);
    GET_TEXT(from, "version", peer->version, "");
    GET_TEXT(from, "note", peer->note, "");
    GET_TEXT(from, "status", peer->status_name, NULL);
    peer->status = outcome_from_name(peer->status_name);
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
    GET_TEXT(from, "status", row->status_name, NULL);
    row->status = outcome_from_name(row->status_name);
    row->same_work = get_flag(from, "same_work", true);
    row->ms = get_number(from, "ms");
    row->ms_min = get_number(from, "ms_min");
    row->ms_max = get_number(from, "ms_max");
    row->flops = get_number(from, "flops");
    row->bytes = get_number(from, "bytes");
    row->rel_error = get_number(from, "rel_error");
    row->rounds = get_count(from, "rounds");
    row->calls = get_count(from, "calls_per_round");
    get_other_fields(from, row->other_fields);
    if (row->status == OUTCOME_OK && !(row->ms > 0))
        reject(from, "ms", "a positive number");
}

static void read_list(reader *from, const char *key, int most,
                      void (*read_item)(reader *, results *), results *all)
{
    json_t *list = get_container(from, key, JSON_ARRAY);
    if (!from->failed && json_array_size(list) > (size_t)most) {
        complain("%s is too large: the limit is %d %s", from->path, most, key);
        from->failed = true;
    }
    for (size_t i = 0; !from->failed && i < json_array_size(list); i++) {
        reader item = {.path = from->path, .object = json_array_get(list, i)};
        SET_TEXT(item.place, "%s[%zu]", key, i);
        const bool is_object = json_is_object(item.object);
        if (is_object)
            read_item(&item, all);
        else
            complain("%s: %s needs to be an object", from->path, item.place);
        from->failed = item.failed || !is_object;
    }
}

/* A row may name a device that the file doesn't describe. */
static bool has_too_many_devices(const results *all)
{
    const char *names[MOST_DEVICES];
    size_t count = 0;
    for (size_t i = 0; i < all->device_count + all->row_count; i++) {
        const bool is_described = i < all->device_count;
        const char *name =
            is_described ? all->devices[i].name : all->rows[i - all->device_count].device;
        size_t known = 0;
        while (known < count && strcmp(names[known], name) != 0)
            known++;
        if (known == MOST_DEVICES)
            return true;
        if (known == count)
            names[count++] = name;
    }
    return false;
}

static bool read_document(const char *path, json_t *root, results *all)
{
    json_t *schema = json_object_get(root, "schema");
    if (!json_is_real(schema)) {
        complain("%s has no \"schema\" number, so it isn't from 'portile bench --json'", path);
        return false;
    }
    if (json_number_value(schema) != RESULTS_SCHEMA) {
        complain("%s has schema %g, and this release reads only schema %d", path,
                 json_number_value(schema), RESULTS_SCHEMA);
        return false;
    }
    reader file = {.path = path, .object = root, .place = "the file"};
    reader host = {.path = path,
                   .object = get_container(&file, "machine", JSON_OBJECT),
                   .place = "\"machine\""};
    read_list(&file, "results", MOST_ROWS, read_row, all);
    host.failed = file.failed;
    GET_TEXT(&host, "cpu", all->host.cpu, "");
    GET_TEXT(&host, "os", all->host.os, "");
    GET_TEXT(&host, "portile_version", all->host.portile_version, "unknown");
    GET_TEXT(&host, "date", all->host.date, "an unknown date");
    all->host.cpu_count = get_count(&host, "cpu_count");
    read_list(&host, "devices", MOST_DEVICES, read_device, all);
    if (json_object_get(host.object, "peers"))
        read_list(&host, "peers", MOST_PEERS, read_peer, all);
    get_other_fields(&host, all->other_fields);
    if (host.failed)
        return false;
    if (has_too_many_devices(all)) {
        complain("%s is too large: the limit is %d devices", path, MOST_DEVICES);
        return false;
    }
    return true;
}

bool read_json(const char *path, results *all)
{
    json_t *root = load_json(path);
    if (!root)
        return false;
    const bool understood = read_document(path, root, all);
    json_decref(root);
    return understood;
}
