/* The command's system layer, which must behave alike everywhere. Windows has no Check library. */
#include "bench/harness/output/file_replace.h"
#include "bench/harness/output/text.h"
#include "bench/system/system.h"
#include "bench/tune/store.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPECT(condition) expect(condition, #condition, __LINE__)

static int failures;

static void expect(bool holds, const char *condition, int line)
{
    failures += !holds;
    if (!holds)
        complain("line %d: %s is false", line, condition);
}

static void test_globs(void)
{
    static const struct {
        const char *glob, *match, *miss;
    } cases[] = {{"gemm-*", "gemm-", "gemm"},
                 {"*-f16-*6", "gemm-f16-f16-4096", "gemm-f16-4096x"},
                 {"?dd", "sdd", "dd"},
                 {"[sd][sd][sd]", "dsd", "add"},
                 {"xgemm_[0-9]*", "xgemm_12", "xgemm_direct"},
                 {"[!a-c]", "d", "b"},
                 {"[]a-]", "-", "b"},
                 {"a[b", "a[b", "ab"},
                 {"Gemm", "Gemm", "gemm"},
                 {"", "", "a"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(matches_glob(cases[i].glob, cases[i].match) &&
                   !matches_glob(cases[i].glob, cases[i].miss),
               cases[i].glob, __LINE__);
}

static void write_text(FILE *stream, const void *text)
{
    fputs(text, stream);
}

static bool holds_text(const char *path, const char *expected)
{
    size_t length = 0;
    char *text = read_text_file(path, &length);
    const bool is_so = text && length == strlen(expected) && memcmp(text, expected, length) == 0;
    free(text);
    return is_so;
}

static void test_files(void)
{
    EXPECT(replace_file("é1.json", write_text, "old"));
    EXPECT(replace_file("é1.json", write_text, "new\n\x1a."));
    EXPECT(holds_text("é1.json", "new\n\x1a."));
    EXPECT(replace_file("é2.json", write_text, "other"));
    EXPECT(is_same_file("é1.json", "./é1.json") && !is_same_file("é1.json", "é2.json"));
    EXPECT(replace_file(NULL_DEVICE, write_text, "lost"));
    EXPECT(!replace_file(".", write_text, "") && !replace_file("absent/a", write_text, ""));

    word_list paths = {0};
    add_matching_paths("./*", &paths);
    add_matching_paths("*.absent", &paths);
    const char *const expected[] = {"./é1.json", "./é2.json", "*.absent"};
    EXPECT(paths.count == COUNT_OF(expected));
    for (size_t i = 0; i < paths.count; i++) {
        EXPECT(i < COUNT_OF(expected) && strcmp(paths.words[i], expected[i]) == 0);
        free((char *)paths.words[i]);
    }
    free(paths.words);
    EXPECT(remove("é1.json") == 0 && remove("é2.json") == 0);
}

static void test_saving_a_tuning_file(void)
{
    const char *path = "新/调/tuning.txt";
    EXPECT(store_save(path, "device A", NULL, 0));
    EXPECT(holds_text(path, "portile-tuning 1\n\ndevice A\nend\n"));
    /* As Notepad saves it. */
    EXPECT(replace_file(path, write_text, "\xef\xbb\xbfportile-tuning 1\r\n# Größe\r\nend"));
    EXPECT(store_save(path, "device B", NULL, 0));
    EXPECT(holds_text(path, "portile-tuning 1\n# Größe\n\ndevice B\nend\n"));
    EXPECT(remove(path) == 0 && rmdir("新/调") == 0 && rmdir("新") == 0);
}

enum { ECHO_BYTES = 3 << 20 }; /* more than a pipe holds */

static void obey(channel parent, const void *options)
{
    static char block[ECHO_BYTES];
    (void)options;
    for (char order; channel_receive(parent, &order, 1);) {
        if (order == 'x')
            _Exit(7);
        if (channel_receive(parent, block, sizeof block))
            channel_send(parent, block, sizeof block);
    }
}

static void test_children(void)
{
    static char sent[ECHO_BYTES], got[ECHO_BYTES];
    for (size_t i = 0; i < sizeof sent; i++)
        sent[i] = (char)(i % 251);
    child children[3] = {{0}};
    char ending[ENDING_SIZE];
    for (int i = 0; i < 3; i++)
        EXPECT(child_start(&children[i], obey, NULL));
    EXPECT(child_await(children, 3, 0.01) == -1);

    EXPECT(channel_send(children[1].link, "x", 1) && child_await(children, 3, INFINITY) == 1);
    EXPECT(!channel_receive(children[1].link, got, 1) && !channel_send(children[1].link, "x", 1));
    EXPECT(!child_finish(&children[1], ending) && strcmp(ending, "stopped with status 7") == 0);

    const channel link = children[2].link;
    EXPECT(channel_send(link, "e", 1) && channel_send(link, sent, sizeof sent));
    EXPECT(child_await(children, 3, INFINITY) == 2);
    EXPECT(channel_receive(link, got, sizeof got) && memcmp(sent, got, sizeof got) == 0);
    EXPECT(child_finish(&children[2], ending));

    child_kill(&children[0]);
    EXPECT(child_await(children, 3, INFINITY) == 0 && !child_finish(&children[0], ending));
}

int main(int argc, char **argv)
{
    system_start(argc, argv);
    run_if_child(obey, NULL);
    test_children();
    test_globs();
    char folder[64];
    SET_TEXT(folder, "test_system-%lld/", (long long)ptl_nanoseconds());
    ptl_make_folders_of(folder);
    if (chdir(folder) != 0)
        return EXIT_USAGE;
    test_files();
    test_saving_a_tuning_file();
    EXPECT(chdir("..") == 0 && rmdir(folder) == 0);
    return failures ? EXIT_WRONG : EXIT_OK;
}
