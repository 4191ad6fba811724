#include "jail/kept_copies.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/tree.h"
#include "protocol/parse_client.h"

enum {
    MAX_MERGED_BYTES = 64 * 1024 * 1024,
    MAX_ATTEMPTS = 3,
    MAX_DEPTH = 64,
};

/* The original is read once, to here, so that the copy and its base come from the same content. */
static const char next_base[] = "bases/next";

static char *build_base_path(const char *stored)
{
    g_autofree char *name = g_compute_checksum_for_string(G_CHECKSUM_SHA256, stored, -1);

    return g_build_filename("bases", name, NULL);
}

gboolean aj_kept_copy_has_base(const AjKeptHome *home, const char *stored)
{
    g_autofree char *base = build_base_path(stored);

    return faccessat(home->directory, base, F_OK, 0) == 0;
}

gboolean aj_kept_copy_set_base(const AjKeptHome *home, const char *stored, int original)
{
    g_autofree char *base = build_base_path(stored);

    return aj_tree_replace(home->directory, base, S_IRUSR | S_IWUSR, aj_tree_fill_from_file,
                           &original);
}

static gboolean hold_the_same(const AjKeptHome *home, const char *first, const char *second)
{
    aj_autofd int a = aj_tree_open_file(home->directory, first);
    aj_autofd int b = aj_tree_open_file(home->directory, second);

    return a >= 0 && b >= 0 && aj_fd_hold_the_same(a, b);
}

/* Whether the copy holds anything that would be lost with it. */
static gboolean jail_has_changed(const AjKeptHome *home, const char *stored, const char *base)
{
    aj_autofd int fd = aj_tree_open(home->directory, stored, O_PATH | O_NOFOLLOW);
    struct stat status;

    return fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
           !hold_the_same(home, stored, base);
}

gboolean aj_kept_copy_set_aside(const AjKeptHome *home, const char *stored, const char *why)
{
    g_autofree char *first = g_build_filename("set-aside", home->run_id, stored, NULL);
    /* A directory follows the changed copies that were in it. */
    g_autofree char *aside =
        g_strconcat(first, faccessat(home->directory, first, F_OK, 0) == 0 ? ".rest" : "", NULL);
    g_autofree char *from_path = g_path_get_dirname(stored);
    g_autofree char *to_path = g_path_get_dirname(aside);
    aj_autofd int from = aj_tree_make(home->directory, from_path, S_IFDIR);
    aj_autofd int to = from < 0 ? -1 : aj_tree_make(home->directory, to_path, S_IFDIR);
    const char *name = strrchr(stored, '/') + 1;

    if (to < 0 || renameat(from, name, to, strrchr(aside, '/') + 1) < 0)
        return FALSE;
    g_ptr_array_add(home->warnings, g_strdup_printf("%s%s %s; the jail's version is kept at %s/%s",
                                                    g_str_has_prefix(stored, "home/") ? "~" : "",
                                                    strchr(stored, '/'), why, home->path, aside));
    return TRUE;
}

static GString *read_text(const AjKeptHome *home, const char *path)
{
    g_autoptr(GString) text = aj_tree_read(home->directory, path, MAX_MERGED_BYTES);

    return text != NULL && strlen(text->str) == text->len ? g_steal_pointer(&text) : NULL;
}

/* Returns the answer of AJ_PARSE_MERGE, or NULL. A file that both sides created has an empty base.
 */
static GStrv ask_for_merge(const AjKeptHome *home, const char *stored, const GString *jail,
                           gboolean was_copied)
{
    g_autofree char *base_path = build_base_path(stored);
    g_autoptr(GString) base = read_text(home, base_path);
    g_autoptr(GString) host = read_text(home, next_base);
    g_auto(GStrv) bookkeeping =
        aj_setting_split(aj_policy_setting(home->policy, AJ_SETTING_BOOKKEEPING));
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

    if (jail == NULL || host == NULL)
        return NULL;
    g_strv_builder_add_many(builder, strrchr(stored, '/') + 1,
                            base != NULL || !was_copied ? "known" : "",
                            base != NULL ? base->str : "", host->str, NULL);
    g_strv_builder_addv(builder, (const char **)bookkeeping);

    /* Each file gets a helper of its own, which has seen no other secrets. */
    aj_parse_stop();
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    g_auto(GStrv) answer =
        aj_parse(AJ_PARSE_MERGE, jail->str, jail->len, (const char *const *)arguments);
    aj_parse_stop();

    /* A helper that failed counts as a conflict, so that no content can keep a jail from starting.
     */
    aj_parse_check(NULL);
    return answer != NULL && g_strv_length(answer) == 2 ? g_steal_pointer(&answer) : NULL;
}

/* Another jail may be running in this home, so the file is merged again if it changes meanwhile. */
static GStrv merge(const AjKeptHome *home, const char *stored, gboolean was_copied)
{
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        g_autoptr(GString) jail = read_text(home, stored);
        g_auto(GStrv) answer = ask_for_merge(home, stored, jail, was_copied);
        g_autoptr(GString) now = answer == NULL ? NULL : read_text(home, stored);

        if (now == NULL)
            return NULL;
        if (g_string_equal(jail, now))
            return g_steal_pointer(&answer);
    }
    return NULL;
}

static gboolean fill_from_string(int fd, gconstpointer text)
{
    return aj_fd_write_all(fd, text, strlen(text));
}

gboolean aj_kept_copy_update(const AjKeptHome *home, const char *stored, int original, mode_t mode,
                             gboolean was_copied)
{
    int directory = home->directory;
    g_autofree char *base = build_base_path(stored);
    g_autofree char *parent_path = g_path_get_dirname(stored);
    /* This also undoes a chmod that would make the jail's version look missing. */
    aj_autofd int parent = aj_tree_make(directory, parent_path, S_IFDIR);

    if (parent < 0 || !aj_tree_replace(directory, next_base, S_IRUSR | S_IWUSR,
                                       aj_tree_fill_from_file, &original))
        return FALSE;

    gboolean jail_changed =
        jail_has_changed(home, stored, base) && !hold_the_same(home, stored, next_base);
    if (jail_changed && hold_the_same(home, base, next_base))
        return unlinkat(directory, next_base, 0) == 0;

    g_auto(GStrv) merged = jail_changed ? merge(home, stored, was_copied) : NULL;
    if (jail_changed && (merged == NULL || *merged[1] != '\0') &&
        !aj_kept_copy_set_aside(
            home, stored,
            "was changed both in the jail and outside, and yours won where they clash"))
        return FALSE;

    /* The base moves last. After a kill, the next start then repeats the merge. */
    aj_autofd int host = aj_tree_open_file(directory, next_base);
    return (merged != NULL
                ? aj_tree_replace(directory, stored, mode, fill_from_string, merged[0])
                : aj_tree_replace(directory, stored, mode, aj_tree_fill_from_file, &host)) &&
           renameat(directory, next_base, directory, base) == 0;
}

void aj_kept_copy_remove(const AjKeptHome *home, const char *stored)
{
    g_autofree char *base = build_base_path(stored);

    /* These may fail, since the jail may have removed the file first. */
    if (jail_has_changed(home, stored, base))
        aj_kept_copy_set_aside(home, stored,
                               "was changed in the jail, and is no longer copied from outside");
    else
        aj_tree_unlink(home->directory, stored);
    aj_tree_unlink(home->directory, base);
}

/* Removes the empty directories in one, and returns whether that leaves it empty. */
static gboolean prune(int parent, const char *path, int depth)
{
    aj_autofd int directory = aj_tree_open(parent, path, O_PATH | O_DIRECTORY);
    g_autoptr(GPtrArray) names = directory < 0 || depth == 0 ? NULL : aj_tree_list(directory);
    gboolean is_empty = names != NULL;

    for (guint i = 0; names != NULL && i < names->len; i++)
        is_empty &= prune(directory, names->pdata[i], depth - 1) &&
                    unlinkat(directory, names->pdata[i], AT_REMOVEDIR) == 0;
    return is_empty;
}

void aj_kept_copy_make_room(const AjKeptHome *home, const char *stored, gboolean is_for_link)
{
    aj_autofd int fd = aj_tree_open(home->directory, stored, O_PATH | O_DIRECTORY);

    if (fd >= 0 && !prune(fd, "", MAX_DEPTH))
        aj_kept_copy_set_aside(home, stored, "is now your own directory, read-only");
    else if (fd >= 0 && is_for_link) {
        g_autofree char *parent_path = g_path_get_dirname(stored);
        aj_autofd int parent = aj_tree_open(home->directory, parent_path, O_PATH | O_DIRECTORY);

        unlinkat(parent, strrchr(stored, '/') + 1, AT_REMOVEDIR);
    }
}
