#include "learn/grants.h"

#include <sys/stat.h>

#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "learn/warnings.h"

/* Directories whose entries have nothing to do with each other. */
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

/* Or one that a line would take from its rule. */
static gboolean is_shared(const char *directory, const AjPlan *plan)
{
    g_autofree char *real = realpath(directory, NULL);

    return real == NULL || aj_path_beneath(plan->files->home, real) != NULL ||
           aj_path_beneath(plan->policy->context->project, real) != NULL ||
           aj_warnings_find_rule(plan, real, AJ_VERDICT_HIDE) != NULL ||
           aj_warnings_find_rule(plan, real, AJ_VERDICT_PRIVATE) != NULL ||
           has_shared_name(directory, plan) || has_shared_name(real, plan);
}

/* Who reads one file of a directory goes on to the next; who writes one gets only that. */
static char *widen(const AjRefusal *want, const AjPlan *plan)
{
    g_autofree char *directory = g_path_get_dirname(want->subject);

    if (want->is_directory || want->verdict == AJ_VERDICT_WRITE || is_shared(directory, plan) ||
        g_str_has_prefix(directory, "/dev/"))
        return g_strdup(want->subject);
    return g_steal_pointer(&directory);
}

/* The highest directory above it that is not shared. */
static char *find_family(const char *path, const AjPlan *plan)
{
    g_autofree char *above = g_strdup(path);
    char *family = g_strdup(path);

    while (aj_path_pop(above) && !is_shared(above, plan))
        family[strlen(above)] = '\0';
    return family;
}

/* Family → the deepest directory that holds all that is read in it. */
static void join_family(GHashTable *families, const char *path, const AjPlan *plan)
{
    char *family = find_family(path, plan);
    char *common = g_hash_table_lookup(families, family);

    if (common == NULL) {
        g_hash_table_insert(families, family, g_strdup(path));
        return;
    }
    while (aj_path_beneath(path, common) == NULL)
        aj_path_pop(common);
    g_free(family);
}

static gboolean is_idle(const AjRefusal *want, const AjRefusals *refusals, const AjPlan *plan)
{
    if (want->section != AJ_SECTION_FILESYSTEM)
        return TRUE;

    const char *made = aj_path_lookup_deepest(refusals->made, want->subject);
    return want->verdict == AJ_VERDICT_READ && made != NULL && !is_shared(made, plan);
}

static const char *find_caution(const AjRefusal *want, const AjPlan *plan)
{
    if (want->caution != NULL || !want->is_directory || !is_shared(want->subject, plan) ||
        aj_path_beneath(want->subject, plan->policy->context->project) != NULL)
        return want->caution;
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
    GHashTable *families;
    GHashTable *on_the_way; /* to what is wanted; a grant makes those directories appear */
} Merger;

static void gather(const Merger *merger, const AjRefusal *want, const AjPlan *plan)
{
    g_autofree char *path = widen(want, plan);

    if (want->verdict == AJ_VERDICT_WRITE)
        g_hash_table_add(merger->written, g_steal_pointer(&path));
    else
        join_family(merger->families, path, plan);
}

static gboolean is_only_on_the_way(const Merger *merger, const AjRefusal *want)
{
    return want->is_glance && g_hash_table_contains(merger->on_the_way, want->subject);
}

/* Its warning would be of no use if the line for its directory gave it away. */
static gboolean needs_guard(const Merger *merger, const AjRefusal *want, const char *family)
{
    const char *common = g_hash_table_lookup(merger->families, family);

    return want->guard != AJ_VERDICT_NONE &&
           (find_highest(merger->written, want->subject) != NULL ||
            (want->guard == AJ_VERDICT_HIDE && common != NULL &&
             aj_path_beneath(want->subject, common) != NULL));
}

static void add_guard(AjRefusals *grants, const char *path, AjVerdict verdict)
{
    aj_refusals_add(grants, &(AjRefusal){ AJ_SECTION_FILESYSTEM, path, .verdict = verdict });
}

/* Whether or not the command has asked for them. */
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
            add_guard(grants, dot_git, AJ_VERDICT_PROTECT);
        for (guint i = 0; i < places->len; i++)
            if (aj_path_beneath(places->pdata[i], real) != NULL &&
                aj_warnings_find_rule(plan, places->pdata[i], AJ_VERDICT_HIDE) == NULL)
                add_guard(grants, places->pdata[i], AJ_VERDICT_PROTECT);
    }
}

static void add_grant(const Merger *merger, const AjRefusal *want, const AjPlan *plan,
                      AjRefusals *grants)
{
    g_autofree char *path = widen(want, plan);
    g_autofree char *family = find_family(path, plan);
    const char *written = find_highest(merger->written, want->subject);
    AjRefusal grant = *want;

    grant.caution = find_caution(want, plan);
    if (grant.caution == NULL) {
        grant.subject = written != NULL ? written : g_hash_table_lookup(merger->families, family);
        grant.verdict = written != NULL ? AJ_VERDICT_WRITE : AJ_VERDICT_READ;
    }
    /* Shells and version managers look at such directories whether or not they need them. */
    if (grant.caution == want->caution || !want->is_glance)
        aj_refusals_add(grants, &grant);
    if (needs_guard(merger, want, family))
        add_guard(grants, want->subject, want->guard);
}

AjRefusals *aj_grants_merge(const AjRefusals *refusals, const AjPlan *plan)
{
    g_autoptr(GHashTable) written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) families = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GHashTable) on_the_way = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    Merger merger = { written, families, on_the_way };
    AjRefusals *grants = aj_refusals_new();

    for (guint i = 0; i < refusals->all->len; i++) {
        AjRefusal *want = refusals->all->pdata[i];
        g_autofree char *above = g_strdup(want->subject);

        if (is_idle(want, refusals, plan))
            continue;
        g_ptr_array_add(files, want);
        while (aj_path_pop(above) && g_hash_table_add(on_the_way, g_strdup(above)))
            continue;
    }

    /* What is written comes first, since it need not be granted for reading too. */
    for (AjVerdict verdict = AJ_VERDICT_WRITE; verdict >= AJ_VERDICT_READ; verdict--) {
        for (guint i = 0; i < files->len; i++) {
            const AjRefusal *want = files->pdata[i];

            if (want->verdict == verdict && find_caution(want, plan) == NULL &&
                !is_only_on_the_way(&merger, want) && find_highest(written, want->subject) == NULL)
                gather(&merger, want, plan);
        }
    }
    for (guint i = 0; i < files->len; i++)
        if (!is_only_on_the_way(&merger, files->pdata[i]))
            add_grant(&merger, files->pdata[i], plan, grants);
    protect_what_runs(&merger, plan, grants);
    return grants;
}
