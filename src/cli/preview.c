#include "cli/preview.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "policy/describe.h"
#include "policy/policy.h"
#include "protocol/helper.h"

/* An error message, which is empty on success; each file's path and content; the sentences. */
#define ANSWER_TYPE "(aya(ayay)aay)"

enum {
    MAX_ANSWER_BYTES = 256 * 1024 * 1024,
};

static gboolean confine(int answer, GError **error)
{
    gboolean closed = aj_fd_close_others(&answer, 1);

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        closed = closed && aj_fd_redirect_to_null(fd);

    aj_autofd int root = closed ? open("/", O_PATH | O_CLOEXEC) : -1;
    if (root < 0)
        return aj_fail_errno(error, "cannot confine the reader of the project's profile");
    return aj_helper_confine(&aj_filters[AJ_FILTER_PREVIEW], &root, 1, error);
}

G_NORETURN static void run_child(AjContext context, int answer)
{
    GError *error = NULL;

    context.trusted_sources = NULL;

    AjPolicy *policy = confine(answer, &error) ? aj_policy_load(&context, (const char *[]){ NULL },
                                                                g_ptr_array_new(), &error)
                                               : NULL;
    GPtrArray *sentences = g_ptr_array_new();
    GVariantBuilder *files = g_variant_builder_new(G_VARIANT_TYPE("a(ayay)"));

    for (guint i = 0; policy != NULL && i < policy->project_sources->len; i++) {
        const AjSource *source = policy->project_sources->pdata[i];

        aj_describe_source(source, &context, sentences);
        g_variant_builder_add(files, "(^ay@ay)", source->path,
                              g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, source->text->str,
                                                        source->text->len, 1));
    }
    g_ptr_array_add(sentences, NULL);

    GVariant *all = g_variant_new("(^aya(ayay)^aay)", policy == NULL ? error->message : "", files,
                                  sentences->pdata);
    _exit(!aj_fd_write_all(answer, g_variant_get_data(all), g_variant_get_size(all)));
}

static GString *read_from_child(const AjContext *context)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return NULL;

    aj_autofd int answer = ends[0];
    GPid child = fork();

    if (child == 0)
        run_child(*context, ends[1]);
    aj_fd_clear(&ends[1]);

    GString *data = child < 0 ? NULL : aj_fd_read_all(answer, MAX_ANSWER_BYTES);
    aj_helper_kill(&child);
    return data;
}

GStrv aj_preview_project(const AjContext *context, GPtrArray *sources, GError **error)
{
    GString *data = read_from_child(context);
    g_autoptr(GBytes) bytes = data == NULL ? g_bytes_new(NULL, 0) : g_string_free_to_bytes(data);
    g_autoptr(GVariant) answer =
        g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(ANSWER_TYPE), bytes, FALSE));
    g_autoptr(GVariant) files = NULL;
    g_auto(GStrv) sentences = NULL;
    const char *failure = "";

    if (g_variant_is_normal_form(answer))
        g_variant_get(answer, "(^&ay@a(ayay)^aay)", &failure, &files, &sentences);
    if (files == NULL || g_variant_n_children(files) == 0) {
        if (*failure != '\0')
            aj_fail(error, "%s", failure);
        else
            aj_fail(error,
                    "the process that reads %s failed; look at the file, or run with "
                    "--no-project-profile",
                    context->project_file);
        return NULL;
    }

    for (gsize i = 0; i < g_variant_n_children(files); i++) {
        g_autoptr(GVariant) text = NULL;
        char *path;

        g_variant_get_child(files, i, "(^ay@ay)", &path, &text);
        g_ptr_array_add(sources, aj_source_new(path, path,
                                               g_string_new_len(g_variant_get_data(text),
                                                                (gssize)g_variant_get_size(text))));
    }
    return g_steal_pointer(&sentences);
}
