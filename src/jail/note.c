#include "jail/note.h"

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "policy/expand.h"

#define OPENING "<agentjail>\n"
#define CLOSING "\n</agentjail>"

enum {
    MAX_BYTES = 4 * 1024 * 1024,
};

/* As in the layout, a path in the home keeps its name, even where a dotfile manager has a link. */
static char *find_in_jail(const AjPlan *plan, const char *written)
{
    const AjContext *context = plan->policy->context;
    g_autofree char *expanded = NULL;

    if (!aj_expand(written, context, 0, &expanded, NULL) || expanded == NULL)
        return NULL;

    g_autofree char *named = g_canonicalize_filename(expanded, context->project);
    const char *in_home = aj_path_beneath(named, context->home);
    if (in_home != NULL)
        return g_build_filename(plan->files->home, in_home, NULL);

    g_autoptr(AjResolver) resolver = aj_resolver_new();
    g_auto(AjResolved) place = { 0 };
    aj_resolve(resolver, named, &place);
    return g_canonicalize_filename(place.real, "/");
}

static gboolean is_written_back(const AjLayout *layout, const char *stored)
{
    for (guint i = 0; i < layout->seeds->len; i++) {
        const AjSeed *seed = layout->seeds->pdata[i];

        if (strcmp(seed->stored, stored) == 0 && seed->grant->verdict == AJ_VERDICT_SYNC)
            return TRUE;
    }
    return FALSE;
}

GStrv aj_note_find_files(const AjPlan *plan)
{
    g_auto(GStrv) names = aj_setting_split(aj_policy_setting(plan->policy, AJ_SETTING_NOTE_FILES));
    g_autoptr(GStrvBuilder) files = g_strv_builder_new();

    for (char **name = names; *name != NULL; name++) {
        g_autofree char *path = find_in_jail(plan, *name);
        const AjMount *mount = path == NULL ? NULL : aj_layout_lookup(plan->layout, path);

        if (mount == NULL || mount->kind != AJ_MOUNT_PRIVATE || !mount->is_directory)
            continue;

        g_autofree char *stored =
            g_build_filename(mount->source, aj_path_beneath(path, mount->path), NULL);
        if (!is_written_back(plan->layout, stored))
            g_strv_builder_add(files, stored);
    }
    return g_strv_builder_end(files);
}

/* A missing file is empty. Returns NULL for what is best left alone, such as a link or UTF-16. */
static GString *read_text(int private_dir, const char *file)
{
    g_autoptr(GString) text = aj_tree_read(private_dir, file, MAX_BYTES);

    if (text == NULL)
        return errno == ENOENT ? g_string_new(NULL) : NULL;
    return strlen(text->str) == text->len ? g_steal_pointer(&text) : NULL;
}

/* Returns the start of the next note and sets *end. An agent may have trimmed its line breaks. */
static const char *find_note(const char *text, const char **end)
{
    for (const char *from = text, *closing; (closing = strstr(from, CLOSING)) != NULL;
         from = *end) {
        const char *start = g_strrstr_len(from, closing - from, OPENING);

        *end = closing + strlen(CLOSING);
        if (start != NULL && (start == text || start[-1] == '\n')) {
            *end += **end == '\n';
            return start == text ? start : start - 1;
        }
    }
    return NULL;
}

gboolean aj_note_is_in(const GString *text)
{
    return text != NULL && find_note(text->str, &(const char *){ NULL }) != NULL;
}

gssize aj_note_erase(GString *text)
{
    g_autoptr(GString) kept = g_string_new(NULL);
    const char *rest = text->str;
    gssize first = -1;

    for (const char *start, *end; (start = find_note(rest, &end)) != NULL; rest = end) {
        g_string_append_len(kept, rest, start - rest);
        /* The lines before and after the note must not become one. */
        if (start > rest && start[-1] != '\n' && *end != '\0')
            g_string_append_c(kept, '\n');
        if (first < 0)
            first = (gssize)kept->len;
    }
    g_string_erase(text, 0, rest - text->str);
    g_string_prepend_len(text, kept->str, (gssize)kept->len);
    return first;
}

static gboolean set_note(int private_dir, const char *file, const char *note)
{
    g_autoptr(GString) before = read_text(private_dir, file);
    if (before == NULL)
        return TRUE;

    g_autoptr(GString) after = aj_text_copy(before);
    g_autofree char *block = g_strconcat("\n" OPENING, note, CLOSING "\n", NULL);

    /* An older note is replaced where it stands, since the agent may have added lines after it. */
    gssize position = aj_note_erase(after);
    if (*note != '\0')
        g_string_insert(after, position, block);
    if (g_string_equal(before, after))
        return TRUE;
    /* If the jail has made the directory read-only, only the replacement succeeds. */
    return (after->len == 0 && aj_tree_unlink(private_dir, file)) ||
           aj_tree_replace(private_dir, file, S_IRUSR | S_IWUSR, aj_tree_fill_lazily, after);
}

gboolean aj_note_remove(int private_dir, const char *file)
{
    return set_note(private_dir, file, "");
}

static gboolean has_other_text(int private_dir, const char *file)
{
    g_autoptr(GString) text = read_text(private_dir, file);

    if (text != NULL)
        aj_note_erase(text);
    return text != NULL && text->len > 0;
}

gboolean aj_note_place(const AjPolicy *policy, int private_dir, GStrv files, GError **error)
{
    const AjRule *note = aj_policy_setting(policy, AJ_SETTING_NOTE);
    char **chosen = files;

    while (chosen[0] != NULL && chosen[1] != NULL && !has_other_text(private_dir, *chosen))
        chosen++;
    for (char **file = files; *file != NULL; file++)
        if (!set_note(private_dir, *file,
                      note != NULL && strcmp(*file, *chosen) == 0 ? note->value : ""))
            return aj_fail_errno(error, "cannot add agentjail's note to the jail's %s", *file);
    return TRUE;
}
