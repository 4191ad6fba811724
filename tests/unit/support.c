#include "support.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/tree.h"
#include "policy/reader.h"

static char *environment[] = {
    "TOOLS=/opt/tools", "EMPTY=", "STARRY=/a*b", "API_URL=https://api.example/v1", NULL,
};

char *scratch;

AjContext context = {
    .home = "/home/ada",
    .project = "/home/ada/shop",
    .repository = "/home/ada/shop",
    .directory = "/home/ada/shop/web",
    .environment = environment,
    .uid = 1234,
};

void fail_at(const char *file, int line, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    print_error("%s\n", message);
    g_free(message);
    _fail(file, line);
    abort();
}

void expect_text_at(const char *file, int line, const char *input, const char *actual,
                    const char *expected)
{
    if (g_strcmp0(actual, expected) != 0)
        fail_at(file, line, "'%.200s' gave '%s', not '%s'", input, actual ? actual : "(nothing)",
                expected ? expected : "(nothing)");
}

void expect_error_at(const char *file, int line, const char *input, const GError *error,
                     const char *start, const char *part)
{
    if (error == NULL)
        fail_at(file, line, "'%.200s' gave no error", input);
    if (!g_str_has_prefix(error->message, start) || strstr(error->message, part) == NULL)
        fail_at(file, line, "'%.200s' gave '%s', not '%s…%s…'", input, error->message, start, part);
}

static void use_capabilities(gboolean use)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

    assert_int_equal(syscall(SYS_capget, &header, sets), 0);
    for (gsize i = 0; i < G_N_ELEMENTS(sets); i++)
        sets[i].effective = use ? sets[i].permitted : 0;
    assert_int_equal(syscall(SYS_capset, &header, sets), 0);
}

int scratch_enter(G_GNUC_UNUSED void **state)
{
    use_capabilities(FALSE);

    g_autofree char *made = g_dir_make_tmp("agentjail-unit-XXXXXX", NULL);
    if (made == NULL || chdir(made) < 0)
        return -1;
    scratch = realpath(".", NULL);
    context.config_home = scratch;
    return 0;
}

int scratch_leave(G_GNUC_UNUSED void **state)
{
    g_autofree char *name = g_path_get_basename(scratch);
    gboolean removed = chdir(scratch) == 0 && chdir("..") == 0 && aj_tree_remove(AT_FDCWD, name);

    context.config_home = NULL;
    g_clear_pointer(&scratch, free);
    use_capabilities(TRUE);
    return removed ? 0 : -1;
}

void make_directory(const char *path)
{
    expect(g_mkdir_with_parents(path, 0700) == 0, "cannot make %s", path);
}

static void make_parent(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);

    make_directory(parent);
}

void make_file(const char *path, const char *text)
{
    make_parent(path);

    aj_autofd int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    expect(fd >= 0 && aj_fd_write_all(fd, text, strlen(text)), "cannot write %s", path);
}

void make_link(const char *path, const char *target)
{
    make_parent(path);
    expect(symlink(target, path) == 0, "cannot link %s", path);
}

AjPolicy *load_policy(const char *profile, const char *config, const char *options)
{
    const char *option_text = options != NULL ? options : "";
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) rules = aj_read_profile(option_text, strlen(option_text), "options",
                                                 AJ_LAYER_OPTIONS, &context, &error);

    expect(rules != NULL, "%s", error->message);
    for (guint i = 0; i < rules->len; i++) {
        AjRule *rule = rules->pdata[i];

        rule->overrides = rule->verdict == AJ_VERDICT_DENY || rule->verdict == AJ_VERDICT_HIDE;
    }
    make_file("profiles/mine.ini", profile != NULL ? profile : "");
    make_file("config.ini", config != NULL ? config : "");

    AjPolicy *policy = aj_policy_load(&context, (const char *[]){ "mine", NULL }, rules, &error);
    expect(policy != NULL, "%s", error->message);
    return policy;
}

AjAddress address_of(const char *text)
{
    AjAddress address;

    expect(aj_address_parse(text, &address), "%s is no address", text);
    return address;
}

GRand *seeded_random(void)
{
    return g_rand_new_with_seed(0x6a61696c);
}

GByteArray *mutate(GRand *random, const void *data, gsize length)
{
    static const guint8 telling[] = { 0, 1, 0x3f, 0x40, 0xc0, 0xff, '\n', '\r', ' ', ':', '"' };
    GByteArray *bytes = g_byte_array_append(g_byte_array_new(), data, length);

    for (int edits = g_rand_int_range(random, 1, 5); edits > 0 && bytes->len > 1; edits--) {
        guint at = g_rand_int_range(random, 0, (gint32)bytes->len);
        guint8 byte = g_rand_boolean(random) ? PICK(random, telling) : g_rand_int(random);

        switch (g_rand_int_range(random, 0, 8)) {
        case 0:
            g_byte_array_set_size(bytes, at + 1);
            break;
        case 1:
            g_byte_array_remove_index(bytes, at);
            break;
        case 2:
            g_byte_array_set_size(bytes, bytes->len + 1);
            memmove(bytes->data + at + 1, bytes->data + at, bytes->len - at - 1);
            bytes->data[at] = byte;
            break;
        default:
            bytes->data[at] = byte;
        }
    }
    return bytes;
}
