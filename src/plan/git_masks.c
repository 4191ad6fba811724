#include "plan/git_masks.h"

#include <fcntl.h>

#include "common/path.h"
#include "common/tree.h"
#include "git/config.h"
#include "git/overrides.h"
#include "plan/environment.h"

/* An empty entry that HEAD lacks comes from `git add -N`, and must not be committed either. */
static const char filter[] =
    "case $(git cat-file -s \":0:$1\" 2>/dev/null) in\n"
    "'') false ;;\n"
    "0) git cat-file -e \"HEAD:$1\" 2>/dev/null ;;\n"
    "esac && exec git cat-file blob \":0:$1\"\n"
    "echo 'agentjail: git cannot store a hidden file or a redacted one; leave it out, or show it "
    "with --read' >&2\n"
    "exit 1\n";

static void checkout_free(gpointer data)
{
    AjMaskedCheckout *checkout = data;

    g_free(checkout->path);
    g_ptr_array_unref(checkout->masks);
    g_clear_pointer(&checkout->tracked, g_hash_table_unref);
    g_free(checkout);
}

static void shape_clear(gpointer shape)
{
    g_free(((AjMaskShape *)shape)->name);
    g_free(((AjMaskShape *)shape)->target);
}

static void masks_clear(gpointer data)
{
    AjGitMasks *masks = data;

    g_ptr_array_unref(masks->checkouts);
    g_array_unref(masks->shapes);
    g_ptr_array_unref(masks->files);
}

void aj_git_masks_free(AjGitMasks *masks)
{
    g_rc_box_release_full(masks, masks_clear);
}

gboolean aj_git_masks_cover_tracked(const AjGitMasks *masks)
{
    for (guint i = 0; masks != NULL && i < masks->checkouts->len; i++) {
        const AjMaskedCheckout *checkout = masks->checkouts->pdata[i];

        if (checkout->tracked != NULL && g_hash_table_size(checkout->tracked) > 0)
            return TRUE;
    }
    return FALSE;
}

/* `top` is the project's checkout, or NULL. Git commits there even if it is read-only. */
static GPtrArray *find_checkouts(const AjLayout *layout, const char *top)
{
    GPtrArray *checkouts = g_ptr_array_new_with_free_func(checkout_free);
    g_autoptr(GHashTable) by_path = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < layout->mounts->len; i++) {
        AjMount *mount = layout->mounts->pdata[i];

        if (mount->grant == NULL ||
            (mount->grant->verdict != AJ_VERDICT_HIDE &&
             mount->grant->verdict != AJ_VERDICT_REDACT) ||
            mount->container->kind != AJ_MOUNT_HOST)
            continue;

        g_autofree char *above = g_strdup(mount->path);
        while (aj_path_pop(above) && aj_layout_lookup(layout, above)->kind == AJ_MOUNT_HOST) {
            AjMaskedCheckout *checkout = g_hash_table_lookup(by_path, above);

            if (!aj_mount_is_writable_host(aj_layout_lookup(layout, above)) &&
                g_strcmp0(above, top) != 0)
                continue;
            if (checkout == NULL) {
                checkout = g_new(AjMaskedCheckout, 1);
                *checkout = (AjMaskedCheckout){ g_strdup(above), g_ptr_array_new(), NULL };
                g_hash_table_insert(by_path, checkout->path, checkout);
                g_ptr_array_add(checkouts, checkout);
            }
            g_ptr_array_add(checkout->masks, mount);
        }
    }
    return checkouts;
}

gboolean aj_masked_checkout_open(const AjMaskedCheckout *checkout, const AjFileMap *map,
                                 AjRepository *repository)
{
    aj_repository_find(checkout->path, repository);
    if (repository->git_directory != NULL &&
        !aj_grant_shows_host(aj_file_map_lookup(map, repository->git_directory)))
        aj_repository_clear(repository);
    return repository->git_directory != NULL;
}

GHashTable *aj_masked_checkout_read(const AjMaskedCheckout *checkout, const char *git_directory)
{
    g_autofree const char **names = g_new0(const char *, checkout->masks->len + 1);

    for (guint i = 0; i < checkout->masks->len; i++)
        names[i] = aj_path_beneath(((AjMount *)checkout->masks->pdata[i])->path, checkout->path);
    return aj_index_find(git_directory, names);
}

/* Returns a link's target only if git has the same, so that the jail learns nothing from it. */
static char *read_tracked_link(const char *path, const AjIndexEntry *entry)
{
    g_autofree char *target = g_file_read_link(path, NULL);
    g_autofree char *id =
        target == NULL ? NULL : aj_git_blob_id(target, strlen(target), strlen(entry->id) / 2);

    return g_strcmp0(id, entry->id) == 0 ? g_steal_pointer(&target) : NULL;
}

/*
 * Git asks no filter about a file that is missing, or has another size or mode than in the index.
 * It would commit the deletion or the mode, and `git stash` would fail to replace the mask.
 */
static void shape_tracked(AjGitMasks *masks, const AjMaskedCheckout *checkout,
                          const AjLayout *layout, GHashTable *shaped)
{
    g_autoptr(GList) entries = g_hash_table_get_values(checkout->tracked);

    for (const GList *each = entries; each != NULL; each = each->next) {
        const AjIndexEntry *entry = each->data;
        g_autofree char *path = g_canonicalize_filename(entry->name, checkout->path);
        const AjMount *mask = aj_layout_lookup(layout, path);
        const char *name = aj_path_beneath(path, mask->path);

        if (entry->mode == 0 || mask->kind == AJ_MOUNT_REDACTED ||
            !g_ptr_array_find(checkout->masks, mask, NULL) || mask->is_directory != (*name != '\0'))
            continue;

        AjMaskShape shape = { mask, g_strdup(name), entry->mode, entry->size,
                              S_ISLNK(entry->mode) ? read_tracked_link(path, entry) : NULL };
        g_array_append_val(masks->shapes, shape);
        g_hash_table_add(shaped, (gpointer)mask);
    }
}

/*
 * `git stash -a` would fail halfway, at removing a hidden directory. With a file in it that the
 * filter refuses, it fails before it has changed anything.
 */
static void shape_untracked(AjGitMasks *masks, const AjMaskedCheckout *checkout, GHashTable *shaped)
{
    for (guint i = 0; i < checkout->masks->len; i++) {
        const AjMount *mask = checkout->masks->pdata[i];

        if (mask->is_directory && !g_hash_table_contains(shaped, mask) &&
            !aj_is_under_dot_git(mask->path) &&
            !g_hash_table_contains(checkout->tracked, aj_path_beneath(mask->path, checkout->path)))
            g_array_append_vals(masks->shapes,
                                &(AjMaskShape){ mask, g_strdup(".hidden"), S_IFREG, 0, NULL }, 1);
    }
}

static void add_pattern(GPtrArray *patterns, const AjMaskedCheckout *checkout, const char *path,
                        const char *ending)
{
    g_autofree char *escaped = aj_git_pattern_escape(aj_path_beneath(path, checkout->path));

    g_ptr_array_add(patterns, g_strconcat("/", escaped, ending, NULL));
}

/* Where a rule shows a part of a hidden directory, one pattern cannot stand for all of that. */
static GPtrArray *list_patterns(const AjGitMasks *masks, const AjMaskedCheckout *checkout)
{
    GPtrArray *patterns = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < checkout->masks->len; i++) {
        const AjMount *mask = checkout->masks->pdata[i];

        if (!mask->contains_others)
            add_pattern(patterns, checkout, mask->path, mask->is_directory ? "/**" : "");
        for (guint j = 0; mask->contains_others && j < masks->shapes->len; j++) {
            const AjMaskShape *shape = &g_array_index(masks->shapes, AjMaskShape, j);
            g_autofree char *path = g_build_filename(mask->path, shape->name, NULL);

            if (shape->mask == mask)
                add_pattern(patterns, checkout, path, "");
        }
    }
    return patterns;
}

/* A jail can name any file in a config, so only what it could read itself is copied. */
static GString *read_as_jail(const char *path, gboolean is_copied, gconstpointer data)
{
    const AjFileMap *map = data;
    g_auto(AjResolved) place = { 0 };

    aj_resolve(map->resolver, path, &place);

    const AjGrant *grant = aj_file_map_lookup(map, place.real);
    if (!place.exists || grant == NULL)
        return NULL;
    if (grant->text != NULL)
        return g_string_new(grant->text);
    if (is_copied && (grant->verdict == AJ_VERDICT_REDACT || grant->format != NULL))
        return NULL;
    return aj_grant_shows_host(grant) || grant->verdict == AJ_VERDICT_COPY ||
                   grant->verdict == AJ_VERDICT_REDACT
               ? aj_tree_read(AT_FDCWD, place.real, AJ_GIT_CONFIG_MAX_BYTES)
               : NULL;
}

/* The patterns hold only in this checkout: .env in another one is an ordinary file. */
static void add_checkout(AjGitMasks *masks, const AjMaskedCheckout *checkout,
                         const AjGitOverrides *overrides, GStrv environment, GString *config)
{
    AjRepository repository;
    gboolean exists = aj_masked_checkout_open(checkout, overrides->data, &repository);
    g_autoptr(GPtrArray) patterns = list_patterns(masks, checkout);
    g_autofree char *path =
        aj_git_overrides_add(overrides, environment, checkout->path, repository.common_directory,
                             patterns, "filter=agentjail -text -ident -working-tree-encoding");
    g_autofree char *dot_git = g_build_filename(checkout->path, ".git", NULL);
    const char *git_directories[] = { dot_git, repository.git_directory };

    for (int i = 0; i < (exists && strcmp(dot_git, repository.git_directory) != 0 ? 2 : 1); i++) {
        g_autofree char *escaped = aj_git_pattern_escape(git_directories[i]);
        g_autofree char *condition = g_strconcat("gitdir:", escaped, NULL);

        aj_git_overrides_append_include(config, condition, path);
    }
    aj_repository_clear(&repository);
}

static gboolean has_path(gconstpointer mask, gconstpointer path)
{
    return strcmp(((const AjMount *)mask)->path, path) == 0;
}

/* Reading a large index would delay a grant, so what the start has read is used if it is enough. */
static GHashTable *recall_tracked(const AjMaskedCheckout *checkout, const AjGitMasks *first)
{
    const AjMaskedCheckout *before = NULL;

    for (guint i = 0; first != NULL && i < first->checkouts->len; i++)
        if (strcmp(((AjMaskedCheckout *)first->checkouts->pdata[i])->path, checkout->path) == 0)
            before = first->checkouts->pdata[i];
    for (guint i = 0; before != NULL && i < checkout->masks->len; i++)
        if (!g_ptr_array_find_with_equal_func(
                before->masks, ((AjMount *)checkout->masks->pdata[i])->path, has_path, NULL))
            return NULL;
    return before == NULL || before->tracked == NULL ? NULL : g_hash_table_ref(before->tracked);
}

static void find_shapes(AjGitMasks *masks, const AjFileMap *map, const AjLayout *layout,
                        const AjGitMasks *first)
{
    g_autoptr(GHashTable) shaped = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < masks->checkouts->len; i++) {
        AjMaskedCheckout *checkout = masks->checkouts->pdata[i];
        AjRepository repository;

        if (!aj_masked_checkout_open(checkout, map, &repository))
            continue;
        checkout->tracked = recall_tracked(checkout, first);
        if (checkout->tracked == NULL)
            checkout->tracked = aj_masked_checkout_read(checkout, repository.git_directory);
        shape_tracked(masks, checkout, layout, shaped);
        shape_untracked(masks, checkout, shaped);
        aj_repository_clear(&repository);
    }
}

/* Takes `checkouts`. The first file includes the others, so that its name never changes. */
static AjGitMasks *masks_new(GPtrArray *checkouts, const AjFileMap *map, const AjLayout *layout,
                             GStrv environment, const AjGitMasks *first)
{
    AjGitMasks *masks = g_rc_box_new(AjGitMasks);
    *masks = (AjGitMasks){ checkouts, g_array_new(FALSE, FALSE, sizeof(AjMaskShape)),
                           g_ptr_array_new_with_free_func(g_free) };
    g_array_set_clear_func(masks->shapes, shape_clear);
    find_shapes(masks, map, layout, first);
    g_ptr_array_add(masks->files, NULL);

    AjGitOverrides overrides = { map->home, AJ_GIT_MASKS, masks->files, read_as_jail, map };
    g_autofree char *script = aj_git_overrides_add_file(&overrides, g_strdup(filter));
    GString *config = g_string_new(NULL);

    g_string_printf(
        config, "[filter \"agentjail\"]\nrequired\nsmudge = cat\nclean = /bin/sh %s %%f\n", script);
    for (guint i = 0; i < masks->checkouts->len; i++)
        add_checkout(masks, masks->checkouts->pdata[i], &overrides, environment, config);
    masks->files->pdata[0] = g_string_free(config, FALSE);
    return masks;
}

AjGitMasks *aj_git_masks_new(const AjFileMap *map, const AjLayout *layout, gboolean expects_grants,
                             GStrv *environment)
{
    g_autoptr(GPtrArray) checkouts = find_checkouts(layout, map->checkout);

    if (checkouts->len == 0 && !expects_grants)
        return NULL;

    AjGitMasks *masks = masks_new(g_steal_pointer(&checkouts), map, layout, *environment, NULL);

    /* This is how `git -c` passes a setting on. Tools often replace or drop GIT_CONFIG_KEY_0. */
    const char *before = g_environ_getenv(*environment, "GIT_CONFIG_PARAMETERS");
    g_autofree char *parameters =
        g_strdup_printf("%s 'include.path=" AJ_GIT_MASKS "/0'", before != NULL ? before : "");
    aj_environment_set(environment, "GIT_CONFIG_PARAMETERS", g_strchug(parameters));
    return masks;
}

/* Lists each mask with each checkout that holds it, but for those that git never stores. */
static char *describe_checkouts(const GPtrArray *checkouts)
{
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < checkouts->len; i++) {
        const AjMaskedCheckout *checkout = checkouts->pdata[i];

        for (guint j = 0; j < checkout->masks->len; j++) {
            const AjMount *mask = checkout->masks->pdata[j];

            if (!aj_is_under_dot_git(mask->path))
                g_string_append_printf(text, "%s\n%s\n%d\n", checkout->path, mask->path,
                                       mask->contains_others);
        }
    }
    return g_string_free(text, FALSE);
}

AjGitMasks *aj_git_masks_renew(const AjFileMap *map, const AjLayout *layout, GStrv environment,
                               AjGitMasks *first, GPtrArray *warnings)
{
    g_autoptr(GPtrArray) checkouts = find_checkouts(layout, map->checkout);
    g_autofree char *before = first == NULL ? g_strdup("") : describe_checkouts(first->checkouts);
    g_autofree char *now = describe_checkouts(checkouts);

    if (strcmp(before, now) == 0)
        return first == NULL ? NULL : g_rc_box_acquire(first);
    for (guint i = 0; first == NULL && i < checkouts->len; i++) {
        const AjMaskedCheckout *checkout = checkouts->pdata[i];

        if (aj_file_map_plans(map, checkout->path) && aj_tree_has(checkout->path, ".git"))
            g_ptr_array_add(warnings,
                            g_strdup_printf("until its next start, the jail's git can commit the "
                                            "masks of the hidden files in %s",
                                            checkout->path));
    }
    return masks_new(g_steal_pointer(&checkouts), map, layout, environment, first);
}
