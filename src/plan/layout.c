#include "plan/layout.h"

#include "common/error.h"
#include "common/path.h"
#include "plan/git_mounts.h"

typedef struct {
    const AjFileMap *map;
    const GPtrArray *overlaid;
    const char *named_home;
    const AjLayout *previous;
    AjLayout *layout;
    GHashTable *occupied; /* the paths that a mount or a seed needs, with all above them */
} Builder;

typedef struct {
    const AjGrant *grant;       /* NULL for a sealed directory, and for a cache */
    char *path;                 /* where it goes in the jail */
    gboolean protects_original; /* the grant is a copy placed elsewhere; this covers its source */
    gboolean is_cache;
} Placement;

static void mount_free(gpointer data)
{
    AjMount *mount = data;

    g_free(mount->path);
    g_free(mount->source);
    g_free(mount);
}

static void seed_free(gpointer data)
{
    AjSeed *seed = data;

    g_free(seed->path);
    g_free(seed->stored);
    g_free(seed);
}

static void layout_clear(gpointer data)
{
    AjLayout *layout = data;

    g_hash_table_unref(layout->mounts_by_path);
    g_hash_table_unref(layout->pins);
    g_ptr_array_unref(layout->mounts);
    g_ptr_array_unref(layout->seeds);
}

void aj_layout_free(AjLayout *layout)
{
    g_rc_box_release_full(layout, layout_clear);
}

const AjMount *aj_layout_lookup(const AjLayout *layout, const char *path)
{
    return aj_path_lookup_deepest(layout->mounts_by_path, path);
}

gboolean aj_layout_covers_host(const AjLayout *layout, const AjGrant *grant)
{
    const AjMount *mount = aj_layout_lookup(layout, grant->place.real);

    return mount->grant == grant && mount->container->kind == AJ_MOUNT_HOST;
}

gboolean aj_layout_has_git_copies(const AjLayout *layout)
{
    for (guint i = 0; i < layout->mounts->len; i++)
        if (aj_mount_is_git_copy(layout->mounts->pdata[i]))
            return TRUE;
    return FALSE;
}

/* Adds `path` and its parents to a set, up to but not including `top`. */
static void add_with_parents(GHashTable *set, const char *path, const char *top)
{
    g_autofree char *each = g_strdup(path);

    while (strcmp(each, top) != 0 && g_hash_table_add(set, g_strdup(each)))
        aj_path_pop(each);
}

static void pin(AjLayout *layout, const char *path)
{
    const AjMount *container = aj_layout_lookup(layout, path);

    if (aj_mount_is_writable_host(container))
        add_with_parents(layout->pins, path, container->path);
}

static gboolean is_socket_or_device(const AjGrant *grant)
{
    mode_t mode = grant->place.status.st_mode;

    return S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode);
}

/* Through an overlay, a socket would not reach its server. */
static gboolean is_overlaid(const Builder *builder, const char *path, const AjGrant *grant)
{
    return aj_path_find_above(builder->overlaid, path) >= 0 && !is_socket_or_device(grant);
}

static const AjMount *find_previous(const Builder *builder, const char *path)
{
    return builder->previous == NULL ? NULL
                                     : g_hash_table_lookup(builder->previous->mounts_by_path, path);
}

static gboolean covers_masks(const Builder *builder, const char *path, const AjMount *container)
{
    const AjMount *before = find_previous(builder, path);

    if (builder->previous == NULL || container == NULL)
        return FALSE;
    if (before == NULL)
        return aj_mount_equal(aj_layout_lookup(builder->previous, path), container);
    return before->covers_masks && aj_mount_equal(before->container, container);
}

static void add_mount(Builder *builder, AjMountKind kind, const char *path, const char *source,
                      const AjGrant *grant)
{
    AjLayout *layout = builder->layout;
    AjMount *container = aj_path_lookup_deepest(layout->mounts_by_path, path);
    AjMount *mount = g_new(AjMount, 1);
    gboolean is_file = kind == AJ_MOUNT_TEXT || kind == AJ_MOUNT_LINK ||
                       (grant != NULL && grant->place.exists && kind != AJ_MOUNT_SCRATCH &&
                        kind != AJ_MOUNT_GIT_HOOKS && !S_ISDIR(grant->place.status.st_mode));

    *mount = (AjMount){ kind,
                        g_strdup(path),
                        g_strdup(source),
                        !is_file,
                        grant,
                        container,
                        FALSE,
                        kind == AJ_MOUNT_HOST && is_overlaid(builder, path, grant),
                        kind == AJ_MOUNT_REDACTED && grant->takes_edits &&
                            aj_mount_is_writable_host(container) && !container->is_overlaid,
                        covers_masks(builder, path, container),
                        FALSE };
    if (container != NULL) {
        g_autofree char *parent = g_path_get_dirname(path);

        container->contains_others = TRUE;
        pin(layout, parent);
    }
    add_with_parents(builder->occupied, path, "/");
    g_ptr_array_add(layout->mounts, mount);
    g_hash_table_insert(layout->mounts_by_path, mount->path, mount);
}

static gboolean is_private(const AjGrant *grant)
{
    return grant->scratch == NULL && grant->text == NULL && !grant->mask_only &&
           (grant->verdict == AJ_VERDICT_PRIVATE || aj_verdict_copies(grant->verdict));
}

/* Returns the grant's path as the rule spells it, under the real home. NULL if it is elsewhere. */
static char *path_as_named_in_home(const Builder *builder, const AjGrant *grant)
{
    const char *rest = aj_path_beneath(grant->named, builder->named_home);

    if (rest == NULL)
        rest = aj_path_beneath(grant->named, builder->map->home);
    if (rest == NULL || strstr(grant->named, "/..") != NULL)
        return NULL;
    return g_build_filename(builder->map->home, rest, NULL);
}

/*
 * In the private home, a copy goes under the name in its rule, and not where a dotfile manager's
 * link leads. That may be in the project, whose files the copy must not cover.
 */
static char *choose_path(const Builder *builder, const AjGrant *grant)
{
    g_autofree char *named = is_private(grant) ? path_as_named_in_home(builder, grant) : NULL;

    if (named == NULL || aj_grant_shows_host(aj_file_map_lookup(builder->map, named)))
        return g_strdup(grant->place.real);
    return g_steal_pointer(&named);
}

static void add_git_copy(Builder *builder, AjMountKind kind, const char *path, const AjGrant *grant)
{
    g_autofree char *name = aj_git_copy_name(path);
    g_autofree char *in_jail = g_build_filename(AJ_GIT_SCRATCH, name, NULL);

    add_mount(builder, kind, path, kind == AJ_MOUNT_GIT_CONFIG ? in_jail : name, grant);
}

/*
 * A running jail keeps a mount that a start would not need, since processes may work in it. And a
 * mask is replaced and not removed if files beneath it would be without their own for a moment.
 */
static gboolean keeps_mount(const Builder *builder, const AjGrant *grant)
{
    const AjMount *before = find_previous(builder, grant->place.real);

    return before != NULL && before->is_directory &&
           ((before->kind == AJ_MOUNT_HOST &&
             aj_mount_is_writable_host(before) == (grant->verdict == AJ_VERDICT_WRITE)) ||
            aj_file_map_restricts_beneath(builder->map, grant->place.real, grant->verdict));
}

/* The jail may have changed its git directory since. */
static AjMountKind choose_git_kind(const Builder *builder, const AjGrant *grant)
{
    const AjMount *before = grant->is_carried ? find_previous(builder, grant->place.real) : NULL;

    return before != NULL && (before->kind == AJ_MOUNT_HOST || aj_mount_is_git_copy(before))
               ? before->kind
               : aj_git_mount_kind(builder->map, grant);
}

static char *find_missing_hooks(const Builder *builder, const AjGrant *config)
{
    g_autofree char *hooks = g_canonicalize_filename("../hooks", config->place.real);
    const AjMount *before = find_previous(builder, hooks);

    if (before == NULL && !config->is_carried)
        return aj_git_missing_hooks(builder->map, config);
    return before != NULL && strcmp(before->grant->place.real, config->place.real) == 0 &&
                   !g_hash_table_contains(builder->map->winners, hooks)
               ? g_steal_pointer(&hooks)
               : NULL;
}

static void place_host(Builder *builder, const AjGrant *grant, const AjMount *container)
{
    /* A needless mount would make renames across it fail. */
    if (container->kind == AJ_MOUNT_HOST && !is_socket_or_device(grant) &&
        container->is_overlaid == is_overlaid(builder, grant->place.real, grant) &&
        aj_mount_is_writable_host(container) == (grant->verdict == AJ_VERDICT_WRITE) &&
        !keeps_mount(builder, grant))
        return;

    AjMountKind kind =
        aj_mount_is_writable_host(container) ? choose_git_kind(builder, grant) : AJ_MOUNT_HOST;

    if (kind == AJ_MOUNT_HOST)
        add_mount(builder, kind, grant->place.real, NULL, grant);
    /* In a review the overlay is the copy, and `apply` vets it. */
    if (kind == AJ_MOUNT_HOST || container->is_overlaid)
        return;

    g_autofree char *hooks = find_missing_hooks(builder, grant);
    add_git_copy(builder, kind, grant->place.real, grant);
    if (hooks != NULL)
        add_git_copy(builder, AJ_MOUNT_GIT_HOOKS, hooks, grant);
}

char *aj_mask_notice(const AjRule *rule)
{
    g_autofree char *origin = aj_origin_format(&rule->origin);

    return g_strdup_printf("# hidden by agentjail: %s\n", g_strdelimit(origin, "\r\n", ' '));
}

static void place_mask(Builder *builder, const AjGrant *grant)
{
    g_autofree char *notice = aj_mask_notice(grant->rule);

    if (S_ISDIR(grant->place.status.st_mode))
        add_mount(builder, AJ_MOUNT_EMPTY, grant->place.real, NULL, grant);
    else
        add_mount(builder, grant->verdict == AJ_VERDICT_REDACT ? AJ_MOUNT_REDACTED : AJ_MOUNT_TEXT,
                  grant->place.real, notice, grant);
}

static gboolean place_private(Builder *builder, const Placement *placement,
                              const AjMount *container, GError **error)
{
    const AjGrant *grant = placement->grant;
    const char *in_home = aj_path_beneath(placement->path, builder->map->home);
    g_autofree char *stored =
        container->kind == AJ_MOUNT_PRIVATE
            ? g_build_filename(container->source, aj_path_beneath(placement->path, container->path),
                               NULL)
            : g_build_filename(in_home != NULL ? "home" : "elsewhere",
                               in_home != NULL ? in_home : placement->path, NULL);

    if (grant->verdict == AJ_VERDICT_SYNC && container->kind == AJ_MOUNT_HOST)
        return TRUE; /* The jail has the host's own file. */
    if (grant->verdict == AJ_VERDICT_SYNC && container->kind != AJ_MOUNT_PRIVATE) {
        g_autofree char *origin = aj_origin_format(&grant->rule->origin);

        return aj_fail(error,
                       "%s: %s is outside the home; to sync it, make its directory 'private'",
                       origin, placement->path);
    }

    /* A hook's log directory has to exist, and only a mount makes it. */
    if (container->kind != AJ_MOUNT_PRIVATE ||
        (grant->is_derived && grant->verdict == AJ_VERDICT_PRIVATE))
        add_mount(builder, AJ_MOUNT_PRIVATE, placement->path, stored, grant);
    add_with_parents(builder->occupied, placement->path, "/");

    if (grant->verdict != AJ_VERDICT_PRIVATE) {
        AjSeed *seed = g_new(AjSeed, 1);

        *seed = (AjSeed){ grant, g_strdup(placement->path), g_steal_pointer(&stored) };
        g_ptr_array_add(builder->layout->seeds, seed);
    }
    return TRUE;
}

/*
 * Under a user's --read ~, an agent still needs a copy of its settings that it can write. A running
 * jail has only the copies that were made at its start.
 */
static gboolean gets_copy(const Builder *builder, const AjGrant *grant, const AjMount *container)
{
    const GPtrArray *seeds = builder->previous == NULL ? NULL : builder->previous->seeds;

    if (aj_mount_is_writable_host(container) || aj_rule_is_built_in(container->grant->rule) ||
        grant->format != NULL)
        return FALSE;
    for (guint i = 0; seeds != NULL && i < seeds->len; i++)
        if (strcmp(((const AjSeed *)seeds->pdata[i])->grant->place.real, grant->place.real) == 0)
            return TRUE;
    return seeds == NULL;
}

static void place_cache(Builder *builder, const char *path, const AjMount *container)
{
    const char *rest = aj_path_beneath(path, container->path);

    if (container->kind != AJ_MOUNT_PRIVATE || !container->is_directory || container->is_cache)
        return;

    g_autofree char *stored = g_build_filename(container->source, rest, NULL);
    if (*rest != '\0')
        add_mount(builder, AJ_MOUNT_PRIVATE, path, stored, container->grant);
    ((AjMount *)g_hash_table_lookup(builder->layout->mounts_by_path, path))->is_cache = TRUE;
}

static gboolean place(Builder *builder, const Placement *placement, GError **error)
{
    const AjGrant *grant = placement->grant;
    const AjMount *container = aj_layout_lookup(builder->layout, placement->path);

    if (placement->is_cache) {
        place_cache(builder, placement->path, container);
        return TRUE;
    }
    if (grant == NULL) {
        add_mount(builder, AJ_MOUNT_EMPTY, placement->path, NULL, NULL);
        return TRUE;
    }

    /* No mount point is ever made on the host. */
    if (container->kind == AJ_MOUNT_HOST && !grant->place.exists)
        return TRUE;

    /* Rules under two names may both lead here. */
    if (container->grant == grant && strcmp(container->path, placement->path) == 0)
        return TRUE;

    if (grant->verdict == AJ_VERDICT_REDACT && container->kind == AJ_MOUNT_HOST &&
        (placement->protects_original || !gets_copy(builder, grant, container))) {
        place_mask(builder, grant);
        return TRUE;
    }

    /* The host still uses the original, as when ~/.claude links into a dotfile repository. */
    if (placement->protects_original) {
        if (grant->is_login && container->kind == AJ_MOUNT_HOST)
            place_mask(builder, grant);
        else if (aj_mount_is_writable_host(container))
            add_mount(builder, AJ_MOUNT_HOST, placement->path, NULL, grant);
        return TRUE;
    }

    if (is_private(grant))
        return place_private(builder, placement, container, error);
    if (grant->scratch != NULL)
        add_mount(builder, AJ_MOUNT_SCRATCH, placement->path, grant->scratch, grant);
    else if (grant->text != NULL)
        add_mount(builder, AJ_MOUNT_TEXT, placement->path, grant->text, grant);
    else if (aj_grant_shows_host(grant))
        place_host(builder, grant, container);
    else if (container->kind == AJ_MOUNT_HOST || grant->seals)
        place_mask(builder, grant);
    return TRUE;
}

static int compare_placements(gconstpointer a, gconstpointer b)
{
    return strcmp(((const Placement *)a)->path, ((const Placement *)b)->path);
}

static void placement_clear(gpointer placement)
{
    g_free(((Placement *)placement)->path);
}

static gboolean is_plain_copy(const AjGrant *grant)
{
    return !grant->mask_only &&
           (grant->verdict == AJ_VERDICT_COPY || grant->verdict == AJ_VERDICT_REDACT);
}

static void add_placements(const Builder *builder, const AjGrant *grant, GArray *placements)
{
    const AjGrant *winner = g_hash_table_lookup(builder->map->winners, grant->place.real);
    /* Two rules may reach one file under different names, and each gets its copy. */
    gboolean is_second_name = winner != NULL && is_plain_copy(winner) && is_plain_copy(grant) &&
                              strcmp(grant->named, winner->named) != 0;

    if (winner != grant && !is_second_name)
        return;

    Placement placement = { winner, choose_path(builder, grant), FALSE, FALSE };
    g_array_append_val(placements, placement);
    if (strcmp(placement.path, grant->place.real) != 0) {
        placement = (Placement){ winner, g_strdup(grant->place.real), TRUE, FALSE };
        g_array_append_val(placements, placement);
    }
}

static void add_sealed(gpointer path, gpointer value, gpointer placements)
{
    (void)value;
    g_array_append_vals(placements, &(Placement){ .path = g_strdup(path) }, 1);
}

static gboolean place_winners(Builder *builder, GHashTable *sealed, const GPtrArray *caches,
                              GError **error)
{
    g_autoptr(GArray) placements = g_array_new(FALSE, FALSE, sizeof(Placement));
    const GPtrArray *candidates = builder->map->candidates;

    g_array_set_clear_func(placements, placement_clear);
    for (guint i = 0; i < candidates->len; i++)
        add_placements(builder, candidates->pdata[i], placements);
    if (sealed != NULL)
        g_hash_table_foreach(sealed, add_sealed, placements);
    /* The sort is stable, so a rule for the same path is placed first. */
    for (guint i = 0; i < caches->len; i++)
        g_array_append_vals(
            placements, &(Placement){ .path = g_strdup(caches->pdata[i]), .is_cache = TRUE }, 1);

    g_array_sort(placements, compare_placements);
    for (guint i = 0; i < placements->len; i++)
        if (!place(builder, &g_array_index(placements, Placement, i), error))
            return FALSE;
    return TRUE;
}

/* Returns FALSE if a mount or a copied file needs the link's path. */
static gboolean add_link(Builder *builder, const char *path, const char *target)
{
    const AjMount *container = aj_layout_lookup(builder->layout, path);

    if (container->kind == AJ_MOUNT_HOST || container->kind == AJ_MOUNT_LINK ||
        aj_path_beneath(path, "/proc") != NULL)
        return TRUE;
    if (g_hash_table_contains(builder->occupied, path))
        return FALSE;
    add_mount(builder, AJ_MOUNT_LINK, path, target, NULL);
    return TRUE;
}

/* Recreates the user's links in the jail, so that a granted path works as its rule spells it. */
static void recreate_links(Builder *builder, const AjGrant *grant)
{
    for (guint i = 0; i < grant->place.links->len; i++) {
        const AjLink *link = grant->place.links->pdata[i];

        if (add_link(builder, link->path, link->target))
            continue;

        /* A file in a copied directory is at that path already. */
        g_autofree char *named = path_as_named_in_home(builder, grant);
        if (named != NULL &&
            !aj_verdict_copies(aj_file_map_lookup(builder->map, grant->place.real)->verdict))
            add_link(builder, named, grant->place.real);
        return;
    }
}

static void place_links(Builder *builder)
{
    const AjFileMap *map = builder->map;

    for (guint i = 0; i < map->candidates->len; i++) {
        const AjGrant *grant = map->candidates->pdata[i];
        const AjGrant *winner = aj_file_map_lookup(map, grant->place.real);

        if (grant->pins_links ||
            (grant->verdict != AJ_VERDICT_NONE && grant->verdict != AJ_VERDICT_WRITE))
            for (guint j = 0; j < grant->place.links->len; j++)
                pin(builder->layout, ((const AjLink *)grant->place.links->pdata[j])->path);

        if (grant->verdict > AJ_VERDICT_HIDE && !grant->mask_only && winner != NULL &&
            winner->verdict != AJ_VERDICT_HIDE &&
            (grant->place.exists || grant->verdict == AJ_VERDICT_PRIVATE))
            recreate_links(builder, grant);
    }

    add_link(builder, "/dev/fd", "/proc/self/fd");
    add_link(builder, "/dev/stdin", "/proc/self/fd/0");
    add_link(builder, "/dev/stdout", "/proc/self/fd/1");
    add_link(builder, "/dev/stderr", "/proc/self/fd/2");
    add_link(builder, "/dev/ptmx", "pts/ptmx");
}

AjLayout *aj_layout_new(const AjFileMap *map, const GPtrArray *overlaid, GHashTable *sealed,
                        const GPtrArray *caches, const char *named_home, const AjLayout *previous,
                        GError **error)
{
    g_autoptr(AjLayout) layout = g_rc_box_new(AjLayout);
    g_autoptr(GHashTable) occupied = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Builder builder = { map, overlaid, named_home, previous, layout, occupied };

    *layout = (AjLayout){
        .mounts = g_ptr_array_new_with_free_func(mount_free),
        .mounts_by_path = g_hash_table_new(g_str_hash, g_str_equal),
        .seeds = g_ptr_array_new_with_free_func(seed_free),
        .pins = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    add_mount(&builder, AJ_MOUNT_EMPTY, "/", NULL, NULL);
    if (!place_winners(&builder, sealed, caches, error))
        return NULL;
    place_links(&builder);
    return g_steal_pointer(&layout);
}
