#include "plan/resolve.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "common/fd.h"
#include "common/lookup_error.h"
#include "common/path.h"
#include "common/tree.h"

enum {
    MAX_LINKS = 40, /* the kernel's limit */
    MAX_BOUNDED_STEPS = 256,
};

typedef struct {
    int failure;
    struct stat status;
    char *target;
} Entry;

struct AjResolver {
    GHashTable *entries;
    /* The real path of the last directory entered. A later walk through it can start there. */
    GString *last_directory;
    gboolean is_bounded;
};

static void entry_free(gpointer data)
{
    Entry *entry = data;

    g_free(entry->target);
    g_free(entry);
}

static void link_free(gpointer data)
{
    AjLink *link = data;

    g_free(link->path);
    g_free(link->target);
    g_free(link);
}

AjResolver *aj_resolver_new(void)
{
    AjResolver *resolver = g_new(AjResolver, 1);

    resolver->entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, entry_free);
    resolver->last_directory = g_string_new("/");
    resolver->is_bounded = FALSE;
    return resolver;
}

AjResolver *aj_resolver_new_bounded(void)
{
    AjResolver *resolver = aj_resolver_new();

    resolver->is_bounded = TRUE;
    return resolver;
}

void aj_resolver_free(AjResolver *resolver)
{
    g_hash_table_unref(resolver->entries);
    g_string_free(resolver->last_directory, TRUE);
    g_free(resolver);
}

/* An automounter or AFS takes an unlisted name for the name of a server, and looks it up. */
static gboolean might_contact_a_server(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    aj_autofd int directory = open(parent, O_PATH | O_CLOEXEC);
    struct statfs system;

    if (fstatfs(directory, &system) < 0)
        return TRUE;
    if (system.f_type != AUTOFS_SUPER_MAGIC && system.f_type != AFS_SUPER_MAGIC &&
        system.f_type != AFS_FS_MAGIC)
        return FALSE;

    g_autoptr(GPtrArray) names = aj_tree_list(directory);
    return names == NULL ||
           !g_ptr_array_find_with_equal_func(names, strrchr(path, '/') + 1, g_str_equal, NULL);
}

static const Entry *examine(AjResolver *resolver, const char *path)
{
    Entry *entry = g_hash_table_lookup(resolver->entries, path);

    if (entry != NULL)
        return entry;

    entry = g_new0(Entry, 1);
    if (resolver->is_bounded && strcmp(path, "/") != 0 && might_contact_a_server(path)) {
        entry->failure = errno = ENOENT;
    } else if (lstat(path, &entry->status) < 0) {
        entry->failure = errno;
    } else if (S_ISLNK(entry->status.st_mode)) {
        entry->target = g_file_read_link(path, NULL);
        entry->failure = entry->target == NULL ? errno : 0;
    }
    if (entry->failure != 0)
        aj_lookup_error_note(path);
    g_hash_table_insert(resolver->entries, g_strdup(path), entry);
    return entry;
}

static void step_up(GString *path)
{
    aj_path_pop(path->str);
    g_string_truncate(path, strlen(path->str));
}

static void follow(GString *current, const Entry *entry, GString *pending, AjResolved *resolved)
{
    const char *target = entry->target;
    AjLink *link = g_new(AjLink, 1);

    *link = (AjLink){ g_strdup(current->str), g_strdup(target),
                      aj_nanoseconds(&entry->status.st_ctim) };
    g_ptr_array_add(resolved->links, link);

    g_string_prepend_c(pending, '/');
    g_string_prepend(pending, target);
    if (*target == '/')
        g_string_truncate(current, 1);
    else
        step_up(current);
}

/* Examines `current`, to which a name was just added. Returns FALSE if the walk cannot go on. */
static gboolean enter(AjResolver *resolver, GString *current, GString *pending,
                      AjResolved *resolved)
{
    const Entry *entry = examine(resolver, current->str);

    if (entry->failure == EACCES)
        resolved->obstacle = g_path_get_dirname(current->str);
    if (entry->failure != 0)
        return FALSE;

    if (entry->target != NULL) {
        if (resolved->links->len == MAX_LINKS)
            return FALSE;
        follow(current, entry, pending, resolved);
    } else if (S_ISDIR(entry->status.st_mode)) {
        g_string_assign(resolver->last_directory, current->str);
    } else if (pending->str[strspn(pending->str, "/")] != '\0') {
        resolved->obstacle = g_strdup(current->str);
        return FALSE;
    }
    return TRUE;
}

void aj_resolve(AjResolver *resolver, const char *absolute, AjResolved *resolved)
{
    const char *rest = aj_path_beneath(absolute, resolver->last_directory->str);
    g_autoptr(GString) current = g_string_new(rest != NULL ? resolver->last_directory->str : "/");
    g_autoptr(GString) pending = g_string_new(rest != NULL ? rest : absolute);

    *resolved = (AjResolved){ .exists = TRUE, .links = g_ptr_array_new_with_free_func(link_free) };
    for (guint steps = 0; pending->len > 0; steps++) {
        gsize length = strcspn(pending->str, "/");
        gboolean is_dots = length <= 2 && strspn(pending->str, ".") == length;

        if (resolver->is_bounded && steps == MAX_BOUNDED_STEPS) {
            resolved->exists = FALSE;
            break;
        }
        if (is_dots && length == 2)
            step_up(current);
        if (!is_dots && current->len > 1)
            g_string_append_c(current, '/');
        if (!is_dots)
            g_string_append_len(current, pending->str, (gssize)length);
        g_string_erase(pending, 0, (gssize)MIN(length + 1, pending->len));
        if (!is_dots && resolved->exists)
            resolved->exists = enter(resolver, current, pending, resolved);
    }

    resolved->real = g_strdup(current->str);
    if (resolved->exists)
        resolved->status = examine(resolver, current->str)->status;
}

void aj_resolved_clear(AjResolved *resolved)
{
    g_clear_pointer(&resolved->real, g_free);
    g_clear_pointer(&resolved->obstacle, g_free);
    g_clear_pointer(&resolved->links, g_ptr_array_unref);
}

/* The list of links never changes, so it is shared. */
void aj_resolved_copy(const AjResolved *from, AjResolved *to)
{
    *to = (AjResolved){ g_strdup(from->real), from->exists, from->status,
                        g_ptr_array_ref(from->links), g_strdup(from->obstacle) };
}
