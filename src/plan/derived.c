#include "plan/derived.h"

#include <unistd.h>

#include "common/path.h"
#include "common/tree.h"
#include "plan/glob.h"
#include "policy/expand.h"
#include "policy/lookup.h"

gboolean aj_derived_is_on(const AjPlan *plan)
{
    return aj_policy_number(plan->policy, AJ_SETTING_DERIVE_GRANTS) != 0;
}

gboolean aj_derived_is_visible(const AjPlan *plan, const char *path)
{
    g_auto(AjResolved) place = { 0 };

    aj_resolve(plan->files->resolver, path, &place);

    const AjGrant *grant = aj_file_map_lookup(plan->files, place.real);
    return place.exists && grant != NULL && grant->verdict >= AJ_VERDICT_REDACT;
}

gboolean aj_derived_is_shown_by_rule(const AjPlan *plan, const char *real)
{
    const AjGrant *grant = aj_file_map_lookup(plan->files, real);

    return aj_grant_shows_host(grant) && grant->rule->origin.layer != AJ_LAYER_IMPLIED;
}

gboolean aj_derived_is_trusted(const AjPlan *plan, const AjResolved *place)
{
    return place->exists && aj_file_map_untrusted_link(plan->files, place) == NULL &&
           !aj_file_map_is_tainted(plan->files, place->real,
                                   aj_nanoseconds(&place->status.st_ctim));
}

gboolean aj_derived_is_personal(const AjPlan *plan, const char *real)
{
    static const char *const in_home[] = { ".cache",       ".config", ".local",    ".local/share",
                                           ".local/state", "Desktop", "Documents", "Downloads",
                                           "Dropbox",      "Music",   "Pictures",  "Public",
                                           "Videos",       NULL };
    static const char *const variables[] = { "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME",
                                             "XDG_STATE_HOME" };
    const AjContext *context = plan->policy->context;
    const char *rest = aj_path_beneath(real, plan->files->home);

    for (gsize i = 0; i < G_N_ELEMENTS(variables); i++)
        if (g_strcmp0(g_environ_getenv(context->environment, variables[i]), real) == 0)
            return TRUE;
    return aj_path_beneath(plan->files->home, real) != NULL ||
           (rest != NULL && g_strv_contains(in_home, rest));
}

gboolean aj_derived_is_shared(const AjPlan *plan, const char *real)
{
    return aj_derived_is_personal(plan, real) ||
           aj_path_beneath(plan->policy->context->project, real) != NULL;
}

/* A built-in `private` rule only gives the jail a place to write, as in ~/.cargo. */
gboolean aj_grant_withholds(const AjGrant *grant)
{
    return grant != NULL &&
           (grant->verdict == AJ_VERDICT_HIDE ||
            (grant->verdict == AJ_VERDICT_PRIVATE && !aj_rule_is_built_in(grant->rule)));
}

static gboolean is_withheld(const AjPlan *plan, const char *real)
{
    return aj_grant_withholds(aj_file_map_lookup(plan->files, real));
}

static gboolean has_unseen_link(const AjPlan *plan, const AjResolved *place)
{
    for (guint i = 0; i < place->links->len; i++)
        if (!aj_derived_is_shown_by_rule(plan, ((const AjLink *)place->links->pdata[i])->path))
            return TRUE;
    return FALSE;
}

static AjGrant *last_grant(const AjPlan *plan)
{
    return plan->files->candidates->pdata[plan->files->candidates->len - 1];
}

gboolean aj_derived_offer(AjPlan *plan, const char *path, const char *reason)
{
    g_auto(AjResolved) place = { 0 };

    aj_resolve(plan->files->resolver, path, &place);

    const AjGrant *around = aj_file_map_lookup(plan->files, place.real);
    gboolean is_directory = S_ISDIR(place.status.st_mode);

    if (!place.exists || is_withheld(plan, place.real) ||
        (!is_directory && !S_ISREG(place.status.st_mode)))
        return FALSE;
    /* Without mounts, nothing in a granted directory can be hidden. */
    if (is_directory && !aj_grant_shows_host(around) &&
        (aj_derived_is_shared(plan, place.real) ||
         (!(plan->features & AJ_HAS_MOUNTS) &&
          aj_file_map_restricts_beneath(plan->files, place.real, AJ_VERDICT_PROTECT))))
        return FALSE;
    /* A visible file may still need the links on the way to it. */
    if (!aj_grant_shows_host(around) || has_unseen_link(plan, &place)) {
        aj_file_map_offer(plan->files, path, reason);
        last_grant(plan)->is_derived = TRUE;
    }
    return aj_derived_is_visible(plan, place.real);
}

void aj_derived_offer_text(AjPlan *plan, const char *path, const char *text, const char *reason)
{
    g_auto(AjResolved) place = { 0 };

    aj_resolve(plan->files->resolver, path, &place);
    if (is_withheld(plan, place.real))
        return;
    aj_file_map_offer_text(plan->files, path, text, reason);
    last_grant(plan)->is_derived = TRUE;
}

void aj_derived_offer_redacted(AjPlan *plan, const char *path, const char *format,
                               const char *reason)
{
    AjFileMap *map = plan->files;
    g_auto(AjResolved) place = { 0 };

    aj_resolve(map->resolver, path, &place);

    const AjGrant *around = aj_file_map_lookup(map, place.real);
    if (!place.exists || is_withheld(plan, place.real) ||
        g_hash_table_contains(map->winners, place.real) || !aj_tree_access(place.real, R_OK) ||
        aj_file_map_untrusted_link(map, &place) != NULL ||
        (around != NULL && around->verdict >= AJ_VERDICT_REDACT &&
         (around->rule->origin.layer != AJ_LAYER_IMPLIED || around->verdict != AJ_VERDICT_READ)))
        return;

    AjVerdict verdict = S_ISREG(place.status.st_mode) ? AJ_VERDICT_REDACT : AJ_VERDICT_HIDE;
    AjGrant *grant = aj_file_map_imply(map, path, verdict, FALSE, reason);

    grant->format = format;
    grant->is_derived = grant->lends_nothing = TRUE;
    aj_file_map_impose(map, grant);
}

void aj_derived_withhold(AjPlan *plan, const char *path, const char *reason)
{
    g_auto(AjResolved) place = { 0 };

    aj_resolve(plan->files->resolver, path, &place);
    if (!aj_derived_is_visible(plan, path) && !is_withheld(plan, place.real))
        aj_file_map_impose(plan->files,
                           aj_file_map_imply(plan->files, path, AJ_VERDICT_HIDE, FALSE, reason));
}

const char *aj_derived_getenv(const AjPlan *plan, const char *name)
{
    const AjRule *rule = aj_policy_variable_rule(plan->start->policy, name);

    return g_environ_getenv(rule != NULL && rule->origin.layer == AJ_LAYER_PROJECT
                                ? plan->policy->context->environment
                                : plan->start->environment,
                            name);
}

GPtrArray *aj_derived_expand(const AjPlan *plan, AjSetting setting, const char *base)
{
    g_auto(GStrv) items = aj_setting_split(aj_policy_setting(plan->policy, setting));
    g_autofree char *escaped = aj_glob_escape(base);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

    for (char **item = items; *item != NULL; item++) {
        g_autofree char *glob = NULL;

        if (!aj_expand(*item, plan->policy->context, AJ_EXPAND_GLOB, &glob, NULL) || glob == NULL ||
            (**item == '$' && *glob != '/'))
            continue;
        /* A variable may name anything, such as all the dotfiles. Only TOML gets redacted. */
        if (setting == AJ_SETTING_USER_FILES && **item == '$' && strchr(*item, '/') == NULL &&
            !g_str_has_suffix(glob, ".toml"))
            continue;

        g_autofree char *whole = g_build_filename(*glob == '/' ? "/" : escaped, glob, NULL);
        g_autoptr(GPtrArray) matches = aj_glob_expand(whole, AJ_GLOB_HIDES, NULL);

        for (guint i = 0; matches != NULL && i < matches->len; i++)
            if (aj_tree_access(matches->pdata[i], F_OK))
                g_ptr_array_add(paths, g_canonicalize_filename(matches->pdata[i], NULL));
    }
    return paths;
}
