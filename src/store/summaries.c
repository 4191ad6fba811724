#include "store/summaries.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/json.h"
#include "common/text.h"
#include "common/tree.h"

enum {
    SUMMARY_FORMAT = 1,
    MAX_BYTES = 64 * 1024 * 1024,
};

static const char *const kind_names[AJ_SUMMARY_KIND_COUNT] = { "refusal", "notice", "warning" };

struct AjStoredSummary {
    char *whole_path;
    char *unshown_path;
    int whole;
    int unshown; /* has a shared lock */
};

const char *aj_summary_kind_name(AjSummaryKind kind)
{
    return kind_names[kind];
}

static void line_clear(gpointer data)
{
    AjSummaryLine *line = data;

    g_free(line->text);
    g_free(line->cure);
}

GArray *aj_summary_lines_new(void)
{
    GArray *lines = g_array_new(FALSE, FALSE, sizeof(AjSummaryLine));

    g_array_set_clear_func(lines, line_clear);
    return lines;
}

char *aj_stored_summary_path(const AjStore *store, const char *run)
{
    return g_build_filename(store->paths[AJ_STORE_STATE], "runs", run, "summary.jsonl", NULL);
}

/* With a NULL `run`, returns the project's directory. */
static char *build_unshown_path(const AjStore *store, const char *project, const char *run)
{
    g_autofree char *name = aj_store_name_for_path(project);

    return g_build_filename(store->paths[AJ_STORE_STATE], "unshown", name, run, NULL);
}

AjStoredSummary *aj_stored_summary_open(const AjStore *store, const char *project, const char *run)
{
    AjStoredSummary stored = { aj_stored_summary_path(store, run),
                               build_unshown_path(store, project, run), -1, -1 };

    return g_memdup2(&stored, sizeof stored);
}

static int open_locked(const char *path)
{
    g_autofree char *directory = g_path_get_dirname(path);

    g_mkdir_with_parents(directory, S_IRWXU);
    for (;;) {
        aj_autofd int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
        struct stat status;

        /* The run that held the lock may have shown the file and removed it. */
        if (fd < 0 || flock(fd, LOCK_SH) < 0 || fstat(fd, &status) < 0 || status.st_nlink > 0)
            return aj_fd_steal(&fd);
    }
}

void aj_stored_summary_append(AjStoredSummary *stored, const AjSummaryLine *line)
{
    g_autoptr(GString) json = g_string_new(NULL);
    g_autofree char *text = aj_text_escape(line->text);

    aj_json_open(json, NULL, '{');
    aj_json_number(json, "format", SUMMARY_FORMAT);
    aj_json_string(json, line->is_withdrawn ? "withdrawn" : kind_names[line->kind], text);
    aj_json_string(json, "cure", line->cure);
    aj_json_close(json, '}');
    g_string_append_c(json, '\n');

    if (stored->whole < 0)
        stored->whole = open_locked(stored->whole_path);
    if (stored->unshown < 0)
        stored->unshown = open_locked(stored->unshown_path);
    /* On a full disk the line is still printed at exit, along with the audit log's failure. */
    aj_fd_write_all(stored->whole, json->str, json->len);
    aj_fd_write_all(stored->unshown, json->str, json->len);
}

void aj_stored_summary_close(AjStoredSummary *stored, gboolean shown)
{
    if (shown && stored->unshown >= 0)
        unlink(stored->unshown_path);
    aj_fd_clear(&stored->whole);
    aj_fd_clear(&stored->unshown);
    g_free(stored->whole_path);
    g_free(stored->unshown_path);
    g_free(stored);
}

void aj_stored_summary_mark_shown(const AjStore *store, const char *project, const char *run)
{
    g_autofree char *path = build_unshown_path(store, project, run);

    unlink(path);
}

void aj_stored_summary_add_warning(const AjStore *store, const char *project, const char *run,
                                   const char *format, ...)
{
    AjStoredSummary *stored = aj_stored_summary_open(store, project, run);
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    aj_stored_summary_append(stored, &(AjSummaryLine){ AJ_SUMMARY_WARNING, .text = text });
    aj_stored_summary_close(stored, FALSE);
}

static void mark_withdrawn(GArray *lines, const char *text, const char *cure)
{
    for (guint i = 0; i < lines->len; i++) {
        AjSummaryLine *line = &g_array_index(lines, AjSummaryLine, i);

        line->is_withdrawn |= strcmp(line->text, text) == 0 && g_strcmp0(line->cure, cure) == 0;
    }
}

/* A line that a power cut or a full disk has damaged is left out. */
static GArray *read_lines(int fd)
{
    g_autoptr(GString) text = fd < 0 ? NULL : aj_fd_read_all(fd, MAX_BYTES);
    g_auto(GStrv) objects = g_strsplit(text == NULL ? "" : text->str, "\n", -1);
    GArray *lines = aj_summary_lines_new();

    for (char **object = objects; *object != NULL; object++) {
        g_autoptr(GHashTable) members = aj_json_parse_flat(*object);

        if (members == NULL)
            continue;

        const char *cure = g_hash_table_lookup(members, "cure");
        const char *withdrawn = g_hash_table_lookup(members, "withdrawn");

        if (withdrawn != NULL)
            mark_withdrawn(lines, withdrawn, cure);
        for (AjSummaryKind kind = 0; kind < AJ_SUMMARY_KIND_COUNT; kind++) {
            const char *found = g_hash_table_lookup(members, kind_names[kind]);

            if (found != NULL)
                g_array_append_vals(
                    lines, &(AjSummaryLine){ kind, g_strdup(found), g_strdup(cure), FALSE }, 1);
        }
    }
    return lines;
}

GArray *aj_stored_summary_read(const AjStore *store, const char *run)
{
    g_autofree char *path = aj_stored_summary_path(store, run);
    aj_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);

    return read_lines(fd);
}

void aj_stored_summaries_show(const AjStore *store, const char *project,
                              gboolean (*show)(const char *run, const GArray *lines, gpointer data),
                              gpointer data)
{
    g_autofree char *path = build_unshown_path(store, project, NULL);
    aj_autofd int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) runs = directory < 0 ? NULL : aj_tree_list(directory);

    for (guint i = 0; runs != NULL && i < runs->len; i++) {
        const char *run = runs->pdata[i];
        aj_autofd int fd = openat(directory, run, O_RDWR | O_CLOEXEC);

        if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || !aj_tree_still_names(directory, run, fd))
            continue;

        g_autoptr(GArray) lines = read_lines(fd);
        if (show(run, lines, data))
            unlinkat(directory, run, 0);
    }
}
