#include "learn/grants.h"

#include <sys/stat.h>

#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "learn/warnings.h"

/* Directories that hold the files of many unrelated programs, and so are too wide to grant. */
#define SHARED                                                                                     \
    "/[^/]*|/(var|sys|dev|run|media|home|mnt)/[^/]+|/run/(user|media)/[^/]+|"                      \
    "/sys/(class|bus)/[^/]+|/usr/(local|share|lib)"
#define SHARED_IN_HOME                                                                             \
    "\\.(config|cache|local(/(share|state|bin|lib))?|var(/app)?)|bin|snap|"                        \
    "Desktop|Documents|Downloads|Music|Pictures|Videos"

static gboolean has_shared_name(const char *directory, const AjPlan *plan)
{
    const char *in_home = aj_path_beneath(directory, plan->files->home);

    in_home = in_home != NULL ? in_home : aj_path_beneath(directory, plan->policy->context->home);
    return in_home != NULL ? aj_text_matches(SHARED_IN_HOME, in_home)
                           : aj_text_matches(SHARED, directory);
}

/* TRUE if a grant of `directory` would be too wide, or would override a hide or private rule. */
static gboolean is_shared(const char *directory, const AjPlan *plan)
{
    g_autofree char *real = realpath(directory, NULL);

    return real == NULL || aj_path_beneath(plan->files->home, real) != NULL ||
           aj_path_beneath(plan->policy->context->project, real) != NULL ||
           aj_warnings_find_rule(plan, real, AJ_VERDICT_HIDE) != NULL ||
           aj_warnings_find_rule(plan, real, AJ_VERDICT_PRIVATE) != NULL ||
           has_shared_name(directory, plan) || has_shared_name(real, plan);
}

/* A read is widened to its directory, since the next file there usually follows. A write is not. */
static char *widen(const AjRefusal *refusal, const AjPlan *plan)
{
    g_autofree char *directory = g_path_get_dirname(refusal->subject);

    if (refusal->is_directory || refusal->verdict == AJ_VERDICT_WRITE ||
        is_shared(directory, plan) || g_str_has_prefix(directory, "/dev/"))
        return g_strdup(refusal->subject);
    return g_steal_pointer(&directory);
}

/* The highest directory above `path` that is not shared. Reads under it merge into one grant. */
static char *find_group_root(const char *path, const AjPlan *plan)
{
    g_autofree char *above = g_strdup(path);
    char *root = g_strdup(path);

    while (aj_path_pop(above) && !is_shared(above, plan))
        root[strlen(above)] = '\0';
    return root;
}

/* `groups` maps each group's root to the deepest directory that holds all reads under it. */
static void add_to_group(GHashTable *groups, const char *path, const AjPlan *plan)
{
    char *root = find_group_root(path, plan);
    char *common = g_hash_table_lookup(groups, root);

    if (common == NULL) {
        g_hash_table_insert(groups, root, g_strdup(path));
        return;
    }
    while (aj_path_beneath(path, common) == NULL)
        aj_path_pop(common);
    g_free(root);
}

static gboolean needs_no_file_grant(const AjRefusal *refusal, const AjRefusals *refusals,
                                    const AjPlan *plan)
{
    if (refusal->section != AJ_SECTION_FILESYSTEM)
        return TRUE;

    const char *made = aj_path_lookup_deepest(refusals->created, refusal->subject);
    return refusal->verdict == AJ_VERDICT_READ && made != NULL && !is_shared(made, plan);
}

static const char *find_warning(const AjRefusal *refusal, const AjPlan *plan)
{
    if (refusal->warning != NULL || !refusal->is_directory || !is_shared(refusal->subject, plan) ||
        aj_path_beneath(refusal->subject, plan->policy->context->project) != NULL)
        return refusal->warning;
    return "is too wide to grant; name what is needed in it";
}

static gpointer find_highest(GHashTable *set, const char *path)
{
    g_autofree char *each = g_strdup(path);
    gpointer highest = NULL;

    do {
        gpointer found = g_hash_table_lookup(set, each);

        highest = found != NULL ? found : highest;
    } while (aj_path_pop(each));
    return highest;
}

typedef struct {
    GHashTable *written;
    GHashTable *groups;
    GHashTable *ancestors; /* of refused paths; granting a path makes its ancestors appear */
} Merger;

static void gather(const Merger *merger, const AjRefusal *refusal, const AjPlan *plan)
{
    g_autofree char *path = widen(refusal, plan);

    if (refusal->verdict == AJ_VERDICT_WRITE)
        g_hash_table_add(merger->written, g_steal_pointer(&path));
    else
        add_to_group(merger->groups, path, plan);
}

static gboolean is_probed_ancestor(const Merger *merger, const AjRefusal *refusal)
{
    return refusal->is_probe && g_hash_table_contains(merger->ancestors, refusal->subject);
}

/* TRUE if the rule suggested for a directory would grant this path in spite of its warning. */
static gboolean needs_restriction(const Merger *merger, const AjRefusal *refusal, const char *root)
{
    const char *common = g_hash_table_lookup(merger->groups, root);

    return refusal->restriction != AJ_VERDICT_NONE &&
           (find_highest(merger->written, refusal->subject) != NULL ||
            (refusal->restriction == AJ_VERDICT_HIDE && common != NULL &&
             aj_path_beneath(refusal->subject, common) != NULL));
}

static void add_restriction(AjRefusals *grants, const char *path, AjVerdict verdict)
{
    aj_refusals_add(grants, &(AjRefusal){ AJ_SECTION_FILESYSTEM, path, .verdict = verdict }, NULL);
}

/* Protects what runs outside the jail under each suggested write, even if it was never touched. */
static void protect_what_runs(const Merger *merger, const AjPlan *plan, AjRefusals *grants)
{
    g_autoptr(GPtrArray) places = aj_warnings_find_run_outside(plan);
    g_autoptr(GList) lines = g_hash_table_get_keys(merger->written);

    for (const GList *line = lines; line != NULL; line = line->next) {
        g_autofree char *real = realpath(line->data, NULL);
        g_autofree char *dot_git = g_build_filename(line->data, ".git", NULL);

        if (real == NULL)
            continue;
        if (aj_tree_has(real, ".git"))
            add_restriction(grants, dot_git, AJ_VERDICT_PROTECT);
        for (guint i = 0; i < places->len; i++)
            if (aj_path_beneath(places->pdata[i], real) != NULL &&
                aj_warnings_find_rule(plan, places->pdata[i], AJ_VERDICT_HIDE) == NULL)
                add_restriction(grants, places->pdata[i], AJ_VERDICT_PROTECT);
    }
}

static void add_grant(const Merger *merger, const AjRefusal *refusal, const AjPlan *plan,
                      AjRefusals *grants)
{
    g_autofree char *path = widen(refusal, plan);
    g_autofree char *root = find_group_root(path, plan);
    const char *written = find_highest(merger->written, refusal->subject);
    AjRefusal grant = *refusal;

    grant.warning = find_warning(refusal, plan);
    if (grant.warning == NULL) {
        grant.subject = written != NULL ? written : g_hash_table_lookup(merger->groups, root);
        grant.verdict = written != NULL ? AJ_VERDICT_WRITE : AJ_VERDICT_READ;
    }
    /* Shells and version managers probe wide directories routinely, so that gets no warning. */
    if (grant.warning == refusal->warning || !refusal->is_probe)
        aj_refusals_add(grants, &grant, NULL);
    if (needs_restriction(merger, refusal, root))
        add_restriction(grants, refusal->subject, refusal->restriction);
}

AjRefusals *aj_grants_merge(const AjRefusals *refusals, const AjPlan *plan)
{
    g_autoptr(GHashTable) written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GHashTable) ancestors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    Merger merger = { written, groups, ancestors };
    AjRefusals *grants = aj_refusals_new();

    for (guint i = 0; i < refusals->all->len; i++) {
        AjRefusal *refusal = refusals->all->pdata[i];
        g_autofree char *above = g_strdup(refusal->subject);

        if (needs_no_file_grant(refusal, refusals, plan))
            continue;
        g_ptr_array_add(files, refusal);
        while (aj_path_pop(above) && g_hash_table_add(ancestors, g_strdup(above)))
            continue;
    }

    /* Writes come first, since a path under a write grant needs no read grant. */
    for (AjVerdict verdict = AJ_VERDICT_WRITE; verdict >= AJ_VERDICT_READ; verdict--) {
        for (guint i = 0; i < files->len; i++) {
            const AjRefusal *refusal = files->pdata[i];

            if (refusal->verdict == verdict && find_warning(refusal, plan) == NULL &&
                !is_probed_ancestor(&merger, refusal) &&
                find_highest(written, refusal->subject) == NULL)
                gather(&merger, refusal, plan);
        }
    }
    for (guint i = 0; i < files->len; i++)
        if (!is_probed_ancestor(&merger, files->pdata[i]))
            add_grant(&merger, files->pdata[i], plan, grants);
    protect_what_runs(&merger, plan, grants);
    return grants;
}
